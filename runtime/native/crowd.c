/* What the other tracks say about the camera's motion, which boxes alone do not give.
 *
 * Whatever stands still or moves along the road keeps its offset to the side unless the camera
 * turns, so the tracks can vote on the pan. In depth there is no such majority: parked, oncoming
 * and leading cars each have their own speed. So a track is told how the speeds of recent tracks
 * lie around its own, and the network decides which group it belongs to. */
#include "internal.h"

enum { RELATIVE_BINS = 7, ABSOLUTE_BINS = 10, SIDES = 3 };
static const float RECENT_SECONDS = 2, MEMORY_SECONDS = 12;
static const float SLOW_SPEED = 1.5f; /* own heights a second */
static const float LANE = 2.2f;       /* own heights */

/* Logarithmic from SLOW_SPEED up, so that a ratio of speeds is a difference of paces. */
static float pace_of(const trend *fit) { return asinhf(depth_speed(fit) / SLOW_SPEED); }

/* From 0 to 1, by the error that a detector's jitter leaves in the pace. */
static float trust_of(const track_motion *motion) {
    const trend *fit = &motion->trends[SPAN_LONG];
    float depth = mean_of(motion, SPAN_LONG, SIGNAL_DEPTH), speed = depth_speed(fit);
    float jitter = depth * (0.02f + 0.0004f / motion->box.height);
    float sureness =
        0.4f * fit->time_variance * fit->weight * (speed * speed + SLOW_SPEED * SLOW_SPEED);
    return sureness / (sureness + jitter * jitter);
}

static bool votes(const track *subject) {
    return subject->detection_index >= 0 && !subject->motion.box.cut &&
           subject->motion.last > subject->motion.first;
}

static float pan_vote(const track *subject) {
    return lateral_speed(&subject->motion.trends[SPAN_INSTANT]) * subject->motion.box.height;
}

/* The median of `sorted` without one of its members. */
static float median_without(const keyed *sorted, int count, float own) {
    int low = (count - 2) / 2, high = (count - 1) / 2;
    return (sorted[low + (sorted[low].key >= own)].key +
            sorted[high + (sorted[high].key >= own)].key) /
           2;
}

static void vote_on_pan(st_loop *loop) {
    keyed *ballots = loop->order;
    int count = 0;
    for (int index = 0; index < loop->live; index++)
        if (votes(loop->tracks[index]))
            ballots[count++] = (keyed){pan_vote(loop->tracks[index]), index};
    scene_motion *scene = &loop->motion;
    scene->voters = count;
    scene->crowd_pan = count ? median(ballots, count) : 0;
    scene->crowd_discord = count ? ballots[count - 1 - count / 4].key - ballots[count / 4].key : 0;
    for (int index = 0; index < loop->live; index++)
        loop->tracks[index]->motion.crowd_pan = scene->crowd_pan;
    for (int at = 0; at < count; at++)
        loop->tracks[ballots[at].index]->motion.crowd_pan =
            count > 1 ? median_without(ballots, count, ballots[at].key) : 0;
}

/* An empty place, or that of the witness seen longest ago. NULL while all of them are fresh. */
static witness *free_place(st_loop *loop) {
    witness *places = loop->motion.witnesses, *oldest = places;
    for (witness *each = places; each < places + WITNESSES; each++) {
        if (!each->trust) return each;
        if (each->time < oldest->time) oldest = each;
    }
    return loop->time - oldest->time > 0.5 ? oldest : NULL;
}

void poll_crowd(st_loop *loop) {
    vote_on_pan(loop);
    bool full = false;
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        if (!votes(subject) || !has_motion(subject)) continue;
        track_motion *motion = &subject->motion;
        witness *place = &loop->motion.witnesses[motion->witness];
        if (!(place->trust && place->id == subject->id) && (full || !(place = free_place(loop)))) {
            full = true;
            continue;
        }
        motion->witness = (int32_t)(place - loop->motion.witnesses);
        const trend *fit = &motion->trends[SPAN_LONG];
        float stir = fabsf(slope_of(fit, SIGNAL_X)) + fabsf(slope_of(fit, SIGNAL_BOTTOM)) +
                     fabsf(slope_of(fit, SIGNAL_LOG_HEIGHT));
        *place = (witness){.id = subject->id,
                           .label = subject->label,
                           .time = loop->time,
                           .trust = greater(trust_of(motion), 1e-3f),
                           .pace = pace_of(fit),
                           .lateral = motion->box.lateral,
                           .aspect = lesser(motion->box.width / motion->box.height, 4),
                           .top = motion->box.top,
                           .stillness = greater(1 - stir / 0.12f, 0),
                           .crossing = lesser(fabsf(lateral_speed(fit)), 3)};
    }
}

/* Shares `weight` between the two bins around `position`. */
static void deposit(float *bins, int count, float position, float weight) {
    position = clamp(position, 0, count - 1.001f);
    int bin = (int)position;
    bins[bin] += weight * (1 - (position - bin));
    bins[bin + 1] += weight * (position - bin);
}

typedef struct {
    float weight, sum;
} average;
static void include(average *mean, float value, float weight) {
    mean->weight += weight, mean->sum += weight * value;
}
static float value_of(average mean) { return mean.sum / (mean.weight + 0.05f); }

/* A speed is in the track's own heights, so only tracks with its label compare with it exactly. */
static void write_witnesses(const st_loop *loop, const track *subject, const float *recent,
                            const float *remembered, float (*rows)[ST_FEATURES]) {
    const track_motion *motion = &subject->motion;
    float pace = pace_of(&motion->trends[SPAN_LONG]);
    float lateral =
        (mean_of(motion, SPAN_LONG, SIGNAL_LEFT) + mean_of(motion, SPAN_LONG, SIGNAL_RIGHT)) / 2;
    float relative[ST_FEATURES] = {0}, absolute[ST_FEATURES] = {0};
    float *in_lane = relative + 1, *elsewhere = in_lane + RELATIVE_BINS,
          *earlier = elsewhere + RELATIVE_BINS, *unlike = earlier + RELATIVE_BINS;
    average beyond = {0}, inside = {0}, opposite = {0}, aspect = {0}, still = {0}, crossing = {0},
            top = {0}, lane = {0};
    for (int at = 0; at < WITNESSES; at++) {
        const witness *other = &loop->motion.witnesses[at];
        if (!remembered[at] || other->id == subject->id) continue;
        float lead = other->pace - pace;
        float bin = RELATIVE_BINS / 2 + 5.5f * lead / (1 + fabsf(lead)); /* finer near its own */
        float outward = (lateral < 0 ? -1 : 1) * (other->lateral - lateral) / LANE;
        float shared = greater(1 - fabsf(outward), 0), weight = remembered[at];
        if (other->label == subject->label) {
            deposit(in_lane, RELATIVE_BINS, bin, recent[at] * shared);
            deposit(elsewhere, RELATIVE_BINS, bin, recent[at] * (1 - shared));
            deposit(earlier, RELATIVE_BINS, bin, weight);
            include(&top, other->top - motion->box.top, weight);
        } else {
            deposit(unlike, RELATIVE_BINS, bin, recent[at]);
            include(&aspect, other->aspect, recent[at]);
            weight *= 0.4f;
        }
        include(outward > 0                    ? &beyond
                : other->lateral * lateral < 0 ? &opposite
                                               : &inside,
                lead, weight * (1 - shared));
        include(&lane, lead, weight * shared);
        include(&still, other->stillness, recent[at] * recent[at]);
        include(&crossing, other->crossing, recent[at]);
        float side = clamp(other->lateral / LANE * 1.5f, -1, 1), place = 6 + other->pace / 0.6f;
        deposit(absolute + 1 + ABSOLUTE_BINS, ABSOLUTE_BINS, place, weight * (1 - fabsf(side)));
        deposit(absolute + 1 + (side < 0 ? 0 : 2 * ABSOLUTE_BINS), ABSOLUTE_BINS, place,
                weight * fabsf(side));
    }
    _Static_assert(4 * RELATIVE_BINS + 4 == ST_FEATURES && SIDES * ABSOLUTE_BINS + 2 == ST_FEATURES,
                   "the bins leave room for the features after them");
    memcpy(unlike + RELATIVE_BINS, (float[]){2 * trust_of(motion), pace, value_of(aspect)},
           3 * sizeof(float));
    absolute[ST_FEATURES - 1] = pace_of(&motion->trends[SPAN_LIFE]);
    write_row(rows[TOKEN_RELATIVE_PACES], relative);
    write_row(rows[TOKEN_PACES], absolute);
    write_course(loop, subject,
                 (float[CROWD_FEATURES]){
                     beyond.weight, 2 * value_of(beyond), inside.weight, 2 * value_of(inside),
                     opposite.weight, 2 * value_of(opposite), lane.weight, 2 * value_of(lane),
                     still.sum, still.weight, 2 * value_of(crossing), 20 * value_of(top)},
                 rows[TOKEN_COURSE]);
}

void write_crowd(st_loop *loop) {
    float recent[WITNESSES], remembered[WITNESSES];
    for (int at = 0; at < WITNESSES; at++) {
        const witness *each = &loop->motion.witnesses[at];
        float age = (float)fmin(fabs(loop->time - each->time), 1e3);
        float weight = age < 4 * MEMORY_SECONDS ? 2 * each->trust : 0;
        recent[at] = weight ? weight * expf(-age / RECENT_SECONDS) : 0;
        remembered[at] = weight ? weight * expf(-age / MEMORY_SECONDS) : 0;
    }
    for (int index = 0; index < loop->result.count; index++)
        if (has_motion(loop->reported[index]))
            write_witnesses(loop, loop->reported[index], recent, remembered,
                            loop->track_features[index]);
}
