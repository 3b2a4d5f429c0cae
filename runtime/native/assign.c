/* Optimal assignment on a sparse graph: the matching of greatest total gain, in which any row or
 * column may stay unmatched. Rows join one at a time along a shortest augmenting path, so the work
 * follows the size of each knot of overlapping boxes and not the size of the crowd.
 *
 * Prices keep every slack (row price + column price - gain) at 0 or above, and at 0 on the
 * matching. A row's price is what it would lose by going unmatched. */
#include "internal.h"

void add_edge(assignment *problem, int row, int column, float gain) {
    edge *edges = problem->edges[row];
    if (problem->edge_count[row] < EDGES_PER_ROW) {
        edges[problem->edge_count[row]++] = (edge){column, gain};
        return;
    }
    edge *weakest = edges;
    for (int at = 1; at < EDGES_PER_ROW; at++)
        if (edges[at].gain < weakest->gain) weakest = &edges[at];
    if (gain > weakest->gain) *weakest = (edge){column, gain};
}

/* Offers each of a row's columns a path through that row. Returns the new count of reached columns.
 */
static int reach_from(assignment *problem, int row, double distance, int reached) {
    for (int at = 0; at < problem->edge_count[row]; at++) {
        edge link = problem->edges[row][at];
        double slack = problem->row_price[row] + problem->column_price[link.column] - link.gain;
        double through =
            distance + (slack > 0 ? slack : 0); /* rounding must not reopen a settled column */
        if (through >= problem->distance[link.column]) continue;
        if (isinf(problem->distance[link.column])) problem->reached[reached++] = link.column;
        problem->distance[link.column] = through;
        problem->reached_from[link.column] = row;
    }
    return reached;
}

static void add_row(assignment *problem, int start) {
    double price = 0;
    for (int at = 0; at < problem->edge_count[start]; at++) {
        edge link = problem->edges[start][at];
        double profit = link.gain - problem->column_price[link.column];
        if (profit > price) price = profit;
    }
    problem->row_price[start] = price;

    /* The path ends at a free column, or at the row that gives up its match most cheaply. */
    int *columns = problem->reached, reached = reach_from(problem, start, 0, 0), settled = 0;
    int quitter = start, end = -1;
    double length = price;
    while (settled < reached) {
        int nearest = settled;
        for (int at = settled + 1; at < reached; at++)
            if (problem->distance[columns[at]] < problem->distance[columns[nearest]]) nearest = at;
        int column = columns[nearest], row = problem->row_of[column];
        double distance = problem->distance[column];
        if (distance >= length) break;
        if (row < 0) {
            end = column, length = distance;
            break;
        }
        columns[nearest] = columns[settled], columns[settled++] = column;
        if (distance + problem->row_price[row] < length)
            quitter = row, length = distance + problem->row_price[row];
        reached = reach_from(problem, row, distance, reached);
    }

    problem->row_price[start] -= length;
    for (int at = 0; at < settled; at++) {
        double change = length - problem->distance[columns[at]];
        problem->column_price[columns[at]] += change;
        problem->row_price[problem->row_of[columns[at]]] -= change;
    }
    for (int at = 0; at < reached; at++) problem->distance[columns[at]] = INFINITY;

    if (end < 0) end = problem->column_of[quitter], problem->column_of[quitter] = -1;
    while (end >= 0) {
        int row = problem->reached_from[end], freed = problem->column_of[row];
        problem->column_of[row] = end, problem->row_of[end] = row;
        end = freed;
    }
}

void assign(assignment *problem, int rows, int columns) {
    for (int column = 0; column < columns; column++) {
        problem->row_of[column] = -1;
        problem->column_price[column] = 0;
        problem->distance[column] = INFINITY;
    }
    for (int row = 0; row < rows; row++) {
        problem->column_of[row] = -1;
        add_row(problem, row);
    }
}
