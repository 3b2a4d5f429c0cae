/* A track's partners: the closest track of each of the three closest labels. A relation such as
 * "on a bicycle" is judged between a track and a partner. */
#include "internal.h"

enum { REACH = 10 }; /* tracks searched on each side, in order of x */

/* Below 0 where the two overlap. */
static float gap_across(const view *a, const view *b) {
    return greater(a->left, b->left) - lesser(a->right, b->right);
}
static float gap_down(const view *a, const view *b) {
    return greater(a->top, b->top) - lesser(a->bottom, b->bottom);
}
static float share_covered(const view *a, const view *b) {
    return lesser(gap_across(a, b), 0) * lesser(gap_down(a, b), 0) / (a->width * a->height);
}

/* In the pair's own sizes. Two things on the ground are close when their bottoms are level. A thing
 * that is carried, ridden or put on another overlaps it instead, and moves with it. */
static float gap_between(const surroundings *own, const surroundings *other, bool alike) {
    const view *a = &own->box, *b = &other->box;
    float large = greater(a->height, b->height), small = lesser(a->height, b->height);
    float apart =
        (greater(gap_across(a, b), 0) + 0.3f * fabsf(a->x - b->x)) / sqrtf(large * small) +
        lesser(0.5f * fabsf(own->drift - other->drift) / large, 0.7f);
    float grounded = 4 * fabsf(a->bottom - b->bottom) / large;
    if (alike) return apart + grounded + 2 * (1 - small / large);
    float carried = 0.7f - 0.6f * greater(share_covered(a, b), share_covered(b, a)) +
                    4 * greater(gap_down(a, b), 0) / large + 0.04f * large / small;
    return apart + lesser(grounded, carried);
}

/* "Left of a car" may be true of a car that is not the closest one. */
static void note_direction(const view *own, const view *other, float *closeness) {
    float large = greater(own->height, other->height);
    float across = (other->x - own->x) / large, down = (other->bottom - own->bottom) / large;
    float beside = lesser(2 * fabsf(other->x - own->x) / (own->width + other->width), 1) /
                   (1 + 4 * fabsf(down) + 0.1f * fabsf(across));
    float in_line = lesser(10 * fabsf(down), 1) / (1 + fabsf(across) + 0.5f * fabsf(down));
    float *side = &closeness[across > 0 ? TO_THE_RIGHT : TO_THE_LEFT],
          *depth = &closeness[down > 0 ? NEARER : FARTHER];
    *side = greater(*side, beside), *depth = greater(*depth, in_line);
}

static void choose_partners(st_loop *loop, int rank) {
    int index = loop->order[rank].index, count = 0;
    surroundings *own = &loop->surroundings[index];
    keyed near[2 * REACH];
    for (int at = rank > REACH ? rank - REACH : 0; at <= rank + REACH && at < loop->result.count;
         at++) {
        if (at == rank) continue;
        int other = loop->order[at].index;
        const surroundings *place = &loop->surroundings[other];
        bool alike = loop->rows[other].label == loop->rows[index].label;
        near[count++] = (keyed){gap_between(own, place, alike), other};
        if (place->box.bottom > own->box.bottom)
            own->hidden = greater(own->hidden, share_covered(&own->box, &place->box));
    }
    sort_keyed(near, count);
    int32_t *labels = loop->labels[index] + 1;
    for (int at = 0; at < count; at++) {
        int other = near[at].index, slot = 0;
        while (slot < own->partner_count && labels[slot] != loop->rows[other].label) slot++;
        if (slot == ST_PARTNERS) continue;
        if (slot == own->partner_count) {
            own->partners[own->partner_count++] = (partner){.index = other, .gap = near[at].key};
            labels[slot] = loop->rows[other].label;
        }
        note_direction(&own->box, &loop->surroundings[other].box, own->partners[slot].closeness);
    }
}

/* How much closer the partner is to another track with this label: one backpack has one owner. */
static float rival_lead(const st_loop *loop, int index, const partner *chosen) {
    const surroundings *other = &loop->surroundings[chosen->index];
    for (int slot = 0; slot < other->partner_count; slot++)
        if (loop->labels[chosen->index][1 + slot] == loop->rows[index].label)
            return other->partners[slot].index == index
                       ? 0
                       : 0.1f + greater(chosen->gap - other->partners[slot].gap, 0);
    return 0;
}

static void write_partner(const st_loop *loop, int index, const partner *chosen, float *row) {
    const view *a = &loop->surroundings[index].box, *b = &loop->surroundings[chosen->index].box;
    const track *own = loop->reported[index], *other = loop->reported[chosen->index];
    float large = greater(a->height, b->height), moves = has_motion(other),
          both = moves * has_motion(own);
    float parting[2][3]; /* across, down and in size; over the short span and the long */
    for (int at = 0; at < 2; at++) {
        const trend *mine = &own->motion.trends[SPAN_SHORT + at],
                    *its = &other->motion.trends[SPAN_SHORT + at];
        for (int axis = 0; axis < 2; axis++)
            parting[at][axis] = both / large *
                                (slope_of(its, SIGNAL_X + axis) * b->height -
                                 slope_of(mine, SIGNAL_X + axis) * a->height);
        parting[at][2] =
            both * (slope_of(its, SIGNAL_LOG_HEIGHT) - slope_of(mine, SIGNAL_LOG_HEIGHT));
    }
    const trend *its = &other->motion.trends[SPAN_LONG];
    velocity course = own_velocity(loop, its);
    const float *closeness = chosen->closeness;
    WRITE(row, 2 * (own->label == other->label), 2 * chosen->gap,
          5 * rival_lead(loop, index, chosen), 5 * (b->x - a->x) / large,
          4 * (b->x - a->x) / (a->width + b->width), 5 * gap_across(a, b) / large,
          10 * (b->bottom - a->bottom) / large, 5 * (b->top - a->top) / large,
          4 * logf(b->height / a->height), 2 * logf(b->width / a->width), 3 * share_covered(a, b),
          3 * share_covered(b, a), 3 * logf(b->width / b->height), b->lateral - a->lateral,
          2 * b->cut, 4 * closeness[TO_THE_RIGHT], 4 * closeness[TO_THE_LEFT],
          4 * closeness[NEARER], 4 * closeness[FARTHER],
          both * (float)fmin(loop->time - fmax(own->born, other->born), 4), 6 * parting[0][0],
          10 * parting[0][1], 15 * parting[0][2], 10 * parting[1][0], 15 * parting[1][1],
          20 * parting[1][2], moves * 4 * course.x, moves * 5 * slope_of(its, SIGNAL_X),
          moves * 1.5f * course.z,
          moves * 20 * (slope_of(its, SIGNAL_LOG_HEIGHT) - slope_of(its, SIGNAL_ZOOM)),
          moves * 10 * slope_of(its, SIGNAL_BOTTOM));
}

/* Also fills in the `surroundings` of each reported track. */
void write_partners(st_loop *loop) {
    int count = loop->result.count;
    for (int index = 0; index < count; index++) {
        const track *subject = loop->reported[index];
        view box = view_of(loop, subject->box);
        loop->surroundings[index] = (surroundings){
            .box = box,
            .drift = slope_of(&subject->motion.trends[SPAN_LONG], SIGNAL_X) * box.height};
        loop->order[index] = (keyed){box.x, index};
    }
    sort_keyed(loop->order, count);
    for (int rank = 0; rank < count; rank++) choose_partners(loop, rank);
    for (int index = 0; index < count; index++)
        for (int slot = 0; slot < loop->surroundings[index].partner_count; slot++)
            write_partner(loop, index, &loop->surroundings[index].partners[slot],
                          loop->track_features[index][TOKEN_PARTNERS + slot]);
}
