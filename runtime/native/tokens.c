/* What the MEX head sees. A track is tokens for place, motion over three spans, upper and lower
 * colour, and neighbours; the frame is tokens for the scene and the camera. Feature 0 is 1 where a
 * token is present, and an absent token is all zero. Trained weights depend on every line of this
 * layout. */
#include "internal.h"

#define WRITE(token, ...)                                                                          \
    do {                                                                                           \
        const float features[ST_FEATURES] = {1, __VA_ARGS__};                                      \
        for (int at = 0; at < ST_FEATURES; at++) (token)[at] = clamp(features[at], -8, 8);         \
    } while (0)

enum { NEIGHBOUR_REACH = 4 }; /* tracks searched on each side, in order of x */

/* Linear up to `unit`, logarithmic beyond it. */
static float squash(float value, float unit) {
    return copysignf(logf(1 + fabsf(value) / unit), value);
}

static void write_place(const st_loop *loop, const st_track *row, float *token) {
    float signals[SIGNALS], width = loop->width, height = loop->height,
                            border = 0.005f * greater(width, height);
    const float *box = row->box;
    measure_signals(loop, box, signals);
    float across = (box[0] + box[2]) / width - 1, tall = greater(box[3] - box[1], 1e-3f * height);
    WRITE(token, 2 * across, squash(across, 0.1f), 2 * fabsf(across), 4 * box[0] / width - 2,
          4 * box[2] / width - 2, 4 * box[1] / height - 2, 4 * box[3] / height - 2,
          signals[SIGNAL_LOG_HEIGHT] + 3, signals[SIGNAL_LOG_WIDTH] + 3,
          2 * (signals[SIGNAL_LOG_WIDTH] - signals[SIGNAL_LOG_HEIGHT]),
          squash(signals[SIGNAL_LATERAL], 0.5f), signals[SIGNAL_LATERAL] / 4,
          squash(fabsf(signals[SIGNAL_LATERAL]), 1), signals[SIGNAL_DEPTH] / 20,
          squash((box[0] - width / 2) / tall, 0.5f), squash((box[2] - width / 2) / tall, 0.5f),
          box[0]<border, box[2]> width - border, box[3] > height - border,
          row->detection_index < 0);
}

/* The median of `sorted` without one of its members. */
static float median_without(const keyed *sorted, int count, float own) {
    int low = (count - 2) / 2, high = (count - 1) / 2;
    return (sorted[low + (sorted[low].key >= own)].key +
            sorted[high + (sorted[high].key >= own)].key) /
           2;
}

/* `crowd` is the other tracks' median lateral and depth speed. Where most things stand still, that
 * is the camera's own motion, which is all that is known of it without an image. */
static void write_motion(const trend *fit, int others, const float *crowd, float *token) {
    const float *slope = fit->slope, *mean = fit->mean;
    float height = expf(mean[SIGNAL_LOG_HEIGHT]), camera = fit->camera_known, company = others > 0;
    float own_x = slope[SIGNAL_X] - fit->pan - fit->zoom * mean[SIGNAL_X];
    float own_y = slope[SIGNAL_BOTTOM] - fit->tilt - fit->zoom * mean[SIGNAL_BOTTOM];
    float own_growth = slope[SIGNAL_LOG_HEIGHT] - fit->zoom;
    WRITE(token, logf(fit->covered), squash(slope[SIGNAL_LATERAL], 0.3f),
          squash(slope[SIGNAL_DEPTH], 0.7f), slope[SIGNAL_DEPTH] / 8,
          squash(slope[SIGNAL_LOG_HEIGHT], 0.05f), squash(slope[SIGNAL_LOG_WIDTH], 0.05f),
          squash(slope[SIGNAL_LOG_WIDTH] - slope[SIGNAL_LOG_HEIGHT], 0.1f),
          squash(slope[SIGNAL_X] / height, 0.15f), squash(slope[SIGNAL_BOTTOM] / height, 0.1f),
          squash(fit->height_scatter, 0.02f), mean[SIGNAL_CUT], mean[SIGNAL_LOG_HEIGHT] + 3,
          squash(mean[SIGNAL_LATERAL], 1),
          squash(hypotf(own_x, own_y) / height + fabsf(own_growth), 0.1f), camera,
          squash(fit->pan, 0.02f), squash(fit->tilt, 0.02f), squash(fit->zoom, 0.02f),
          camera * squash(own_x / height, 0.15f), camera * squash(own_y / height, 0.1f),
          camera * squash(own_growth, 0.05f),
          camera * squash(slope[SIGNAL_LATERAL] - fit->pan / height, 0.3f), squash(others, 1),
          squash(crowd[0], 0.3f), squash(crowd[1], 0.7f),
          company * squash(slope[SIGNAL_LATERAL] - crowd[0], 0.3f),
          company * squash(slope[SIGNAL_DEPTH] - crowd[1], 0.7f));
}

/* Returns the median lateral and depth speed of all tracks in `scene`, and their count. */
static int write_span(st_loop *loop, int span, float *scene) {
    keyed *lateral = loop->order, *depth = loop->second_order;
    int count = 0;
    for (int index = 0; index < loop->result.count; index++) {
        const trend *fit = &loop->trends[index][span];
        loop->trends[index][span] = fit_trend(loop->reported[index], span);
        if (fit->known)
            lateral[count].key = fit->slope[SIGNAL_LATERAL],
            depth[count++].key = fit->slope[SIGNAL_DEPTH];
    }
    scene[0] = count ? median(lateral, count) : 0;
    scene[1] = count ? median(depth, count) : 0;
    for (int index = 0; index < loop->result.count; index++) {
        const trend *fit = &loop->trends[index][span];
        if (!fit->known) continue;
        float crowd[2] = {0, 0};
        if (count > 1) {
            crowd[0] = median_without(lateral, count, fit->slope[SIGNAL_LATERAL]);
            crowd[1] = median_without(depth, count, fit->slope[SIGNAL_DEPTH]);
        }
        write_motion(fit, count - 1, crowd, loop->track_features[index][TOKEN_MOTION + span]);
    }
    return count;
}

/* The nearest other track: a row of parked cars shares its offset and its speed. */
static void write_neighbours(st_loop *loop) {
    int count = loop->result.count;
    keyed *order = loop->order;
    for (int index = 0; index < count; index++)
        order[index] = (keyed){loop->rows[index].box[0] + loop->rows[index].box[2], index};
    sort_keyed(order, count);
    for (int rank = 0; rank < count && count > 1; rank++) {
        int index = order[rank].index, nearest = -1;
        const float *box = loop->rows[index].box;
        float own[SIGNALS], other[SIGNALS], least = INFINITY;
        for (int near = rank - NEIGHBOUR_REACH; near <= rank + NEIGHBOUR_REACH; near++) {
            if (near < 0 || near == rank || near >= count) continue;
            float gap = fabsf(order[near].key - order[rank].key) / 2 +
                        3 * fabsf(loop->rows[order[near].index].box[3] - box[3]);
            if (gap < least) least = gap, nearest = order[near].index;
        }
        measure_signals(loop, box, own);
        measure_signals(loop, loop->rows[nearest].box, other);
        const trend *fit = &loop->trends[index][0], *other_fit = &loop->trends[nearest][0];
        float both = fit->known && other_fit->known, height = expf(own[SIGNAL_LOG_HEIGHT]);
        WRITE(
            loop->track_features[index][TOKEN_NEIGHBOURS], squash(count - 1, 2),
            2.0f * rank / (count - 1) - 1, squash((other[SIGNAL_X] - own[SIGNAL_X]) / height, 1),
            squash((other[SIGNAL_BOTTOM] - own[SIGNAL_BOTTOM]) / height, 0.3f),
            2 * (other[SIGNAL_LOG_HEIGHT] - own[SIGNAL_LOG_HEIGHT]),
            squash(fabsf(other[SIGNAL_LATERAL] - own[SIGNAL_LATERAL]), 0.5f),
            squash(other[SIGNAL_DEPTH] - own[SIGNAL_DEPTH], 2),
            3 * box_iou(box, loop->rows[nearest].box),
            loop->labels[nearest][0] == loop->labels[index][0], both,
            both *
                squash(fabsf(other_fit->slope[SIGNAL_LATERAL] - fit->slope[SIGNAL_LATERAL]), 0.3f),
            both * squash(fabsf(other_fit->slope[SIGNAL_DEPTH] - fit->slope[SIGNAL_DEPTH]), 0.7f));
    }
}

void write_tokens(st_loop *loop) {
    int count = loop->result.count;
    memset(loop->track_features, 0, count * sizeof *loop->track_features);
    memset(loop->frame_features, 0, sizeof loop->frame_features);
    for (int index = 0; index < count; index++) {
        write_place(loop, &loop->rows[index], loop->track_features[index][TOKEN_PLACE]);
        write_colour(&loop->reported[index]->colour, loop->track_features[index] + TOKEN_COLOUR);
    }
    float speeds[SPANS][2];
    int moving_known[SPANS];
    for (int span = 0; span < SPANS; span++)
        moving_known[span] = write_span(loop, span, speeds[span]);
    write_neighbours(loop);

    WRITE(loop->frame_features[0], squash(count, 2), squash(moving_known[1], 2),
          squash(speeds[0][0], 0.3f), squash(speeds[0][1], 0.7f), squash(speeds[1][0], 0.3f),
          squash(speeds[1][1], 0.7f));
    const float *rates = loop->camera_rates;
    if (loop->camera_known)
        WRITE(loop->frame_features[1], squash(rates[0], 0.02f), squash(rates[1], 0.02f),
              squash(rates[2], 0.02f));
}
