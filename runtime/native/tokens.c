/* What the head sees: the rows of each track that internal.h lists, and two for the frame. Feature
 * 0 is 1 where a row is present, and an absent row is all zero. A factor brings each feature's
 * smallest telling change to about 1. Trained weights depend on every line of this layout, here and
 * in crowd.c and partners.c. */
#include "internal.h"

static const float USUAL_STATURE = 1.6f; /* metres: between a car and a person */

void write_row(float *restrict row, const float *restrict features) {
    for (int at = 0; at < ST_FEATURES; at++) {
        float value = clamp(features[at], -300, 300);
        row[at] = copysignf(2 * sqrtf(sqrtf(1 + 2 * fabsf(value))) - 2, value);
    }
    row[0] = 1;
}

static void write_place(const st_loop *loop, const surroundings *around, float *row) {
    const view *box = &around->box;
    const scene_motion *scene = &loop->motion;
    float levels[LEVELS], side = greater(loop->width, loop->height);
    measure_levels(loop, box, levels);
    float across = 2 * box->x * side / loop->width, lens = loop->lens.field_of_view > 0;
    WRITE(
        row, 3 * across, 12 * across, 3 * fabsf(across), 8 * box->top, 8 * box->bottom,
        4 * box->bottom * side / loop->height, 2 * (levels[SIGNAL_LOG_HEIGHT] + 2.7f),
        levels[SIGNAL_LOG_WIDTH] + 2.7f, 4 * (levels[SIGNAL_LOG_WIDTH] - levels[SIGNAL_LOG_HEIGHT]),
        3 * box->lateral, box->lateral / 2, fabsf(box->lateral), levels[SIGNAL_LEFT],
        levels[SIGNAL_RIGHT], levels[SIGNAL_DEPTH] / 10, box->top / box->height, 2 * box->cut_left,
        2 * box->cut_right, 2 * box->cut_top, 2 * box->cut_bottom, 3 * around->hidden,
        2 * logf((float)loop->width / loop->height), 2 * lens, 3 * logf(scene->focal_length / 0.6f),
        5 * loop->lens.pitch, loop->lens.height / 2, lens * 10 * dip_of(scene, box->bottom),
        levels[SIGNAL_GROUND_X] / 2, levels[SIGNAL_GROUND_Z] / 15, levels[SIGNAL_STATURE]);
}

/* In own heights a second, without as much of the camera's motion as is known. */
velocity own_velocity(const st_loop *loop, const trend *fit) {
    bool imaged = slope_of(fit, SIGNAL_CAMERA_SECONDS) > 0.5f;
    bool exact = slope_of(fit, SIGNAL_EGO_SECONDS) > 0.5f && loop->lens.field_of_view;
    return (velocity){lateral_speed(fit) -
                          slope_of(fit, imaged && !exact ? SIGNAL_PAN : SIGNAL_EGO_SWEEP),
                      depth_speed(fit) + slope_of(fit, SIGNAL_TRAVEL) / USUAL_STATURE};
}

static float length_of(velocity v) { return sqrtf(v.x * v.x + v.z * v.z); }

/* What the trend leaves unexplained. */
static float scatter_of(const trend *fit, int signal) {
    return sqrtf(
        greater(fit->variance[signal] - slope_of(fit, signal) * fit->covariance[signal], 0));
}

static void write_span(const st_loop *loop, const track_motion *motion, int span, float *row) {
    const trend *fit = &motion->trends[span];
    float slope[SIGNALS];
    for (int signal = 0; signal < SIGNALS; signal++) slope[signal] = slope_of(fit, signal);
    float camera = slope[SIGNAL_CAMERA_SECONDS], ego = slope[SIGNAL_EGO_SECONDS],
          lens = loop->lens.field_of_view > 0, growth = slope[SIGNAL_LOG_HEIGHT];
    float own_x = slope[SIGNAL_X] - slope[SIGNAL_CARRIED_X],
          own_y = slope[SIGNAL_BOTTOM] - slope[SIGNAL_CARRIED_Y],
          own_growth = growth - slope[SIGNAL_ZOOM];
    velocity own = own_velocity(loop, fit);
    velocity on_ground = {
        slope[SIGNAL_GROUND_X] - slope[SIGNAL_YAW] * mean_of(motion, span, SIGNAL_GROUND_Z),
        slope[SIGNAL_GROUND_Z] + slope[SIGNAL_YAW] * mean_of(motion, span, SIGNAL_GROUND_X) +
            slope[SIGNAL_TRAVEL]};
    WRITE(row, 5 * sqrtf(fit->time_variance), 2 * mean_of(motion, span, SIGNAL_CUT),
          8 * fit->lag[SIGNAL_LOG_HEIGHT],
          mean_of(motion, span, SIGNAL_LEFT) + mean_of(motion, span, SIGNAL_RIGHT),
          4 * (mean_of(motion, span, SIGNAL_LOG_WIDTH) - mean_of(motion, span, SIGNAL_LOG_HEIGHT)),
          50 * scatter_of(fit, SIGNAL_LOG_HEIGHT), 30 * scatter_of(fit, SIGNAL_LOG_WIDTH),
          3 * slope[SIGNAL_LEFT], 3 * slope[SIGNAL_RIGHT], 1.5f * depth_speed(fit),
          depth_speed(fit) / 5, 20 * growth, 10 * (slope[SIGNAL_LOG_WIDTH] - growth),
          7 * slope[SIGNAL_X], 10 * slope[SIGNAL_BOTTOM], 10 * (slope[SIGNAL_BOTTOM] - growth),
          10 * (length_of((velocity){own_x, own_y}) + fabsf(own_growth)),
          3 * slope[SIGNAL_CROWD_PAN], 3 * (lateral_speed(fit) - slope[SIGNAL_CROWD_PAN]),
          3 * (lateral_speed(fit) - own.x), 4 * own.x, 2 * length_of(own), 40 * slope[SIGNAL_ZOOM],
          camera * 7 * own_x, camera * 10 * own_y, camera * 20 * own_growth,
          slope[SIGNAL_TRAVEL] / 3, ego * 2 * own.z, lens * 2 * on_ground.x, lens * on_ground.z,
          15 * slope[SIGNAL_YAW]);
}

/* The sine of the angle from one course to the other, and less for a slow track. */
static float veer(velocity from, velocity to) {
    return (from.z * to.x - from.x * to.z) / (length_of(from) * length_of(to) + 0.3f);
}

/* How the track's course changes, what is known of the camera, and the `crowd`'s averages. */
void write_course(const st_loop *loop, const track *subject, const float *crowd, float *row) {
    const track_motion *motion = &subject->motion;
    const trend *fits = motion->trends;
    const scene_motion *scene = &loop->motion;
    velocity own[SPANS];
    for (int span = 0; span < SPANS; span++) own[span] = own_velocity(loop, &fits[span]);
    float stature = mean_of(motion, SPAN_LIFE, SIGNAL_STATURE);
    float features[ST_FEATURES] = {
        0,
        (float)fmin(motion->last - motion->first, 5),
        2 * slope_of(&fits[SPAN_SHORT], SIGNAL_CAMERA_SECONDS),
        2 * slope_of(&fits[SPAN_SHORT], SIGNAL_EGO_SECONDS),
        8 * veer(own[SPAN_SHORT], own[SPAN_INSTANT]),
        8 * veer(own[SPAN_LONG], own[SPAN_SHORT]),
        8 * veer(own[SPAN_LIFE], own[SPAN_LONG]),
        2 * (length_of(own[SPAN_INSTANT]) - length_of(own[SPAN_SHORT])),
        3 * (length_of(own[SPAN_SHORT]) - length_of(own[SPAN_LONG])),
        3 * (own[SPAN_SHORT].z - own[SPAN_LONG].z),
        2 * (own[SPAN_LONG].z - own[SPAN_LIFE].z),
        stature ? 4 * logf(greater(stature, 0.05f) / USUAL_STATURE) : 0,
        stature * depth_speed(&fits[SPAN_LONG]) + slope_of(&fits[SPAN_LONG], SIGNAL_TRAVEL),
        20 * scatter_of(&fits[SPAN_LONG], SIGNAL_X),
        30 * scatter_of(&fits[SPAN_LONG], SIGNAL_BOTTOM),
        10 * sqrtf(fits[SPAN_LIFE].variance[SIGNAL_X]),
        lesser(scene->voters, 20) / 2,
        40 * scene->crowd_discord,
        40 * motion->crowd_pan,
        40 * scene->camera_rates[0] * loop->camera_known,
    };
    memcpy(features + ST_FEATURES - CROWD_FEATURES, crowd, CROWD_FEATURES * sizeof *crowd);
    write_row(row, features);
}

void write_tokens(st_loop *loop) {
    int count = loop->result.count;
    memset(loop->track_features, 0, count * sizeof *loop->track_features);
    memset(loop->frame_features, 0, sizeof loop->frame_features);
    write_partners(loop);
    write_crowd(loop);
    for (int index = 0; index < count; index++) {
        const track *subject = loop->reported[index];
        float (*rows)[ST_FEATURES] = loop->track_features[index];
        write_place(loop, &loop->surroundings[index], rows[TOKEN_PLACE]);
        for (int span = 0; span < SPANS && has_motion(subject); span++)
            write_span(loop, &subject->motion, span, rows[TOKEN_SPANS + span]);
        write_colour(&subject->colour, rows + TOKEN_COLOUR);
    }
    const scene_motion *scene = &loop->motion;
    const float *rates = scene->camera_rates;
    WRITE(loop->frame_features[0], count / 2.0f, 40 * scene->crowd_pan, 40 * scene->crowd_discord);
    if (loop->camera_known)
        WRITE(loop->frame_features[1], 50 * rates[0], 50 * rates[1], 50 * rates[2]);
}
