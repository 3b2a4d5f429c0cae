/* The sparse solver against exhaustive search, on graphs with and without ties. */
#include "check.h"
#include "internal.h"

enum { MOST = 7 };
static assignment problem;
static float gains[MOST][MOST];

static double best_total(int row, int rows, int columns, unsigned taken) {
    if (row == rows) return 0;
    double best = best_total(row + 1, rows, columns, taken);
    for (int column = 0; column < columns; column++)
        if (gains[row][column] > 0 && !(taken >> column & 1))
            best = fmax(best, gains[row][column] +
                                  best_total(row + 1, rows, columns, taken | 1u << column));
    return best;
}

int main(void) {
    double worst = 0;
    for (int trial = 0; trial < 5000; trial++) {
        int rows = below(MOST + 1), columns = below(MOST + 1), density = 1 + below(10);
        for (int row = 0; row < rows; row++) {
            problem.edge_count[row] = 0;
            for (int column = 0; column < columns; column++) {
                float gain = trial % 2 ? between(0.01f, 1) : (1 + below(3)) / 3.0f;
                gains[row][column] = below(10) < density ? gain : 0;
                if (gains[row][column] > 0) add_edge(&problem, row, column, gain);
            }
        }
        assign(&problem, rows, columns);
        double total = 0;
        for (int row = 0; row < rows; row++) {
            int column = problem.column_of[row];
            if (column < 0) continue;
            CHECK(problem.row_of[column] == row && gains[row][column] > 0);
            total += gains[row][column];
        }
        worst = fmax(worst, fabs(total - best_total(0, rows, columns, 0)));
    }
    printf("worst difference from the optimum: %g\n", worst);
    CHECK(worst < 1e-6);
}
