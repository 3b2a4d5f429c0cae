/* Each track's trends over four spans of time, and the camera's motion beside them. A trend is
 * linear in its signal, so the camera's part can be taken out of a slope by a subtraction. */
#include "internal.h"

static const double SAMPLE_SECONDS = 0.06, MOTION_SECONDS = 0.18;
static const float FADE_SECONDS[SPANS] = {0.12f, 0.3f, 0.8f, 4};
/* A box that the frame cuts says little, so the longer spans hold on to what came before. */
static const float CUT_WEIGHT[SPANS] = {1, 0.5f, 0.02f, 0.005f};
static const float USUAL_FOCAL_LENGTH = 0.6f; /* a lens of 80 degrees */
static const float USUAL_HEIGHT = 1.6f;       /* metres, of a camera */
static const float CAMERA_SMOOTHING_SECONDS = 0.5f;

view view_of(const st_loop *loop, const float *box) {
    float side = greater(loop->width, loop->height), border = 0.005f * side, edges[4];
    for (int at = 0; at < 4; at++)
        edges[at] = clamp((box[at] - (at % 2 ? loop->height : loop->width) / 2.0f) / side, -2, 2);
    view seen = {.left = edges[0],
                 .top = edges[1],
                 .right = edges[2],
                 .bottom = edges[3],
                 .x = (edges[0] + edges[2]) / 2,
                 .width = greater(edges[2] - edges[0], 1e-3f),
                 .height = greater(edges[3] - edges[1], 1e-3f),
                 .cut_left = (box[0] < border),
                 .cut_top = (box[1] < border),
                 .cut_right = (box[2] > loop->width - border),
                 .cut_bottom = (box[3] > loop->height - border)};
    seen.lateral = seen.x / seen.height;
    seen.cut = seen.cut_left || seen.cut_top || seen.cut_right || seen.cut_bottom;
    return seen;
}

/* The tangent of the angle by which a row of the image lies under the horizon. */
float dip_of(const scene_motion *scene, float y) {
    float forward = scene->focal_length * scene->pitch_cosine - y * scene->pitch_sine;
    return (y * scene->pitch_cosine + scene->focal_length * scene->pitch_sine) /
           greater(forward, 0.1f * scene->focal_length);
}

void measure_levels(const st_loop *loop, const view *box, float *levels) {
    const scene_motion *scene = &loop->motion;
    levels[SIGNAL_LEFT] = box->left / box->height;
    levels[SIGNAL_RIGHT] = box->right / box->height;
    levels[SIGNAL_DEPTH] = scene->focal_length / box->height;
    levels[SIGNAL_LOG_WIDTH] = logf(box->width);
    levels[SIGNAL_LOG_HEIGHT] = logf(box->height);
    levels[SIGNAL_CUT] = box->cut;
    levels[SIGNAL_GROUND_X] = levels[SIGNAL_GROUND_Z] = levels[SIGNAL_STATURE] = 0;
    if (!loop->lens.field_of_view) return;
    float over = loop->lens.height ? loop->lens.height : USUAL_HEIGHT;
    float dip = dip_of(scene, box->bottom), ahead = over / greater(dip, 0.02f);
    levels[SIGNAL_GROUND_Z] = ahead;
    levels[SIGNAL_GROUND_X] =
        box->x / scene->focal_length * (ahead * scene->pitch_cosine + over * scene->pitch_sine);
    levels[SIGNAL_STATURE] = clamp(ahead * (dip - dip_of(scene, box->top)), 0, 6);
}

/* `affine` is the image's motion in frame pixels, or NULL. */
void record_camera(st_loop *loop, const float *affine) {
    scene_motion *scene = &loop->motion;
    camera_path *path = &scene->camera;
    float x = loop->width / 2.0f, y = loop->height / 2.0f, side = 2 * greater(x, y);
    float angle = loop->lens.field_of_view, seconds = lesser(loop->elapsed, MAX_GAP_SECONDS);
    scene->focal_length = angle ? x / side / tanf(angle / 2) : USUAL_FOCAL_LENGTH;
    scene->pitch_sine = sinf(loop->lens.pitch), scene->pitch_cosine = cosf(loop->lens.pitch);
    if (loop->ego_known) {
        path->ego_yaw += loop->ego.yaw_rate * seconds, path->yaw += loop->ego.yaw_rate * seconds;
        path->travel += loop->ego.speed * seconds, path->ego_seconds += seconds;
    }
    if (!affine || seconds <= 1e-6f) return;
    float steps[3] = {clamp((affine[0] * x + affine[1] * y + affine[2] - x) / side, -2, 2),
                      clamp((affine[3] * x + affine[4] * y + affine[5] - y) / side, -2, 2),
                      logf(affine[0] * affine[4] - affine[1] * affine[3]) / 2};
    path->pan += steps[0], path->tilt += steps[1], path->zoom += steps[2];
    path->seconds += seconds;
    if (!loop->ego_known) path->yaw += steps[0] / scene->focal_length;
    float share = 1 - expf(-seconds / (float)fmin(CAMERA_SMOOTHING_SECONDS, path->seconds));
    for (int axis = 0; axis < 3; axis++)
        scene->camera_rates[axis] += share * (steps[axis] / seconds - scene->camera_rates[axis]);
}

static void measure_steps(const st_loop *loop, const track_motion *was, const view *box,
                          float seconds, float *steps) {
    const camera_path *now = &loop->motion.camera, *then = &was->camera;
    float per_height = 2 / (box->height + was->box.height);
    float pan = (float)(now->pan - then->pan), tilt = (float)(now->tilt - then->tilt),
          zoom = (float)(now->zoom - then->zoom), yaw = (float)(now->yaw - then->yaw);
    steps[SIGNAL_X] = (box->x - was->box.x) * per_height;
    steps[SIGNAL_BOTTOM] = (box->bottom - was->box.bottom) * per_height;
    steps[SIGNAL_CROWD_PAN] = was->crowd_pan * seconds * per_height;
    steps[SIGNAL_PAN] = pan * per_height;
    steps[SIGNAL_CARRIED_X] = (pan + zoom * box->x) * per_height;
    steps[SIGNAL_CARRIED_Y] = (tilt + zoom * box->bottom) * per_height;
    steps[SIGNAL_ZOOM] = zoom;
    steps[SIGNAL_YAW] = yaw;
    steps[SIGNAL_EGO_SWEEP] =
        (float)(now->ego_yaw - then->ego_yaw) * loop->motion.focal_length * per_height;
    steps[SIGNAL_YAW_DEPTH] = yaw * box->lateral;
    steps[SIGNAL_TRAVEL] = (float)(now->travel - then->travel);
    steps[SIGNAL_CAMERA_SECONDS] = (float)(now->seconds - then->seconds);
    steps[SIGNAL_EGO_SECONDS] = (float)(now->ego_seconds - then->ego_seconds);
}

/* Welford's update, with weights. */
static void extend_trend(trend *restrict fit, const float *restrict steps, float seconds,
                         float weight, float fade) {
    float old = fit->weight * fade;
    fit->weight = old + weight;
    float share = weight / fit->weight, kept = old / fit->weight, late = seconds - fit->time_lag;
    fit->time_variance = kept * (fit->time_variance + share * late * late);
    fit->time_lag = -kept * late;
    for (int signal = 0; signal < SIGNALS; signal++) {
        /* A signal that stays put would fade into denormal numbers, which are slow. */
        float surprise = steps[signal] - fit->lag[signal] + 1e-9f;
        fit->covariance[signal] = kept * (fit->covariance[signal] + share * late * surprise);
        fit->variance[signal] = kept * (fit->variance[signal] + share * surprise * surprise);
        fit->lag[signal] = -kept * surprise;
    }
}

static void add_sample(const st_loop *loop, track *subject) {
    track_motion *motion = &subject->motion;
    view box = view_of(loop, subject->box);
    float levels[LEVELS], steps[SIGNALS] = {0}, seconds = 0;
    measure_levels(loop, &box, levels);
    if (motion->begun) {
        seconds = (float)fmin(loop->time - motion->last, MAX_GAP_SECONDS);
        for (int at = 0; at < LEVELS; at++) steps[at] = levels[at] - motion->levels[at];
        measure_steps(loop, motion, &box, seconds, steps);
    } else {
        motion->begun = true, motion->first = loop->time;
    }
    float sharpness = lesser(box.height / 0.1f, 1); /* a small box gives a poor depth */
    for (int span = 0; span < SPANS; span++) {
        float weight = (seconds ? lesser(seconds, 0.2f) : 0.1f) * (box.cut ? CUT_WEIGHT[span] : 1);
        if (span == SPAN_LIFE) weight *= sharpness * sharpness;
        extend_trend(&motion->trends[span], steps, seconds, weight,
                     greater(expf(-seconds / FADE_SECONDS[span]), 0.1f));
    }
    motion->last = loop->time, motion->camera = loop->motion.camera, motion->box = box;
    memcpy(motion->levels, levels, sizeof levels);
}

bool has_motion(const track *subject) {
    return subject->motion.last - subject->motion.first >= MOTION_SECONDS;
}

void record_history(st_loop *loop) {
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        if (subject->detection_index >= 0 &&
            (!subject->motion.begun || loop->time - subject->motion.last >= SAMPLE_SECONDS))
            add_sample(loop, subject);
    }
    if (loop->frames > 1 && loop->time - loop->motion.polled < SAMPLE_SECONDS) return;
    loop->motion.polled = loop->time;
    poll_crowd(loop);
}
