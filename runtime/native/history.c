/* Each track's recent boxes, and their trends over three spans of time.
 *
 * Signals are in units that survive a change of camera: the frame's longer side, or the object's
 * own height. By similar triangles, offset from the centre over box height is the object's distance
 * to the side in its own heights, whatever the lens. Depth assumes a lens of about 80 degrees. */
#include "internal.h"

static const double SAMPLE_SECONDS = 0.06; /* HISTORY of these cover the longest span */
static const float SPAN_SECONDS[SPANS] = {0.42f, 1.05f, 2.55f};
static const float LEAST_SECONDS[SPANS] = {0.18f, 0.55f, 1.35f};
static const float FOCAL_LENGTH = 0.6f;

void measure_signals(const st_loop *loop, const float *box, float *signals) {
    float side = greater(loop->width, loop->height), border = 0.005f * side;
    float width = greater((box[2] - box[0]) / side, 1e-3f),
          height = greater((box[3] - box[1]) / side, 1e-3f);
    signals[SIGNAL_X] = (box[0] + box[2] - loop->width) / 2 / side;
    signals[SIGNAL_BOTTOM] = (box[3] - loop->height / 2.0f) / side;
    signals[SIGNAL_LOG_WIDTH] = logf(width);
    signals[SIGNAL_LOG_HEIGHT] = logf(height);
    signals[SIGNAL_LATERAL] = signals[SIGNAL_X] / height;
    signals[SIGNAL_DEPTH] = FOCAL_LENGTH / height;
    signals[SIGNAL_CUT] =
        box[0] < border || box[2] > loop->width - border || box[3] > loop->height - border;
}

static const sample *sample_ago(const track *subject, int steps) {
    return &subject->history[(subject->newest + HISTORY - steps) % HISTORY];
}

void record_history(st_loop *loop) {
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        if (subject->detection_index < 0) continue;
        if (subject->samples && loop->time - sample_ago(subject, 0)->time < SAMPLE_SECONDS)
            continue;
        subject->newest = (subject->newest + 1) % HISTORY;
        subject->samples += subject->samples < HISTORY;
        sample *newest = &subject->history[subject->newest];
        newest->time = loop->time;
        newest->camera = loop->camera;
        measure_signals(loop, subject->box, newest->signals);
    }
}

static float seconds_back(const track *subject, int steps) {
    return (float)(sample_ago(subject, 0)->time - sample_ago(subject, steps)->time);
}

bool has_motion(const track *subject) {
    return subject->samples && seconds_back(subject, subject->samples - 1) >= LEAST_SECONDS[0];
}

/* Least-squares lines through a span's samples. A span reaches further back to bridge a gap. */
trend fit_trend(const track *subject, int span) {
    trend fit = {0};
    int count = 1;
    while (count < subject->samples && (seconds_back(subject, count) <= SPAN_SECONDS[span] ||
                                        seconds_back(subject, count - 1) < LEAST_SECONDS[span]))
        count++;
    if (count < 2 || (fit.covered = seconds_back(subject, count - 1)) < LEAST_SECONDS[span])
        return fit;
    fit.known = true;

    float mean_time = 0, spread = 0, scatter = 0;
    for (int step = 0; step < count; step++) {
        mean_time -= seconds_back(subject, step) / count;
        for (int signal = 0; signal < SIGNALS; signal++)
            fit.mean[signal] += sample_ago(subject, step)->signals[signal] / count;
    }
    for (int step = 0; step < count; step++) {
        const float *signals = sample_ago(subject, step)->signals;
        float time = -seconds_back(subject, step) - mean_time,
              height = signals[SIGNAL_LOG_HEIGHT] - fit.mean[SIGNAL_LOG_HEIGHT];
        spread += time * time;
        scatter += height * height;
        for (int signal = 0; signal < SIGNALS; signal++)
            fit.slope[signal] += time * (signals[signal] - fit.mean[signal]);
    }
    for (int signal = 0; signal < SIGNALS; signal++) fit.slope[signal] /= spread;
    float growth = fit.slope[SIGNAL_LOG_HEIGHT];
    fit.height_scatter = sqrtf(greater(scatter - growth * growth * spread, 0) / count);

    const camera_path *now = &sample_ago(subject, 0)->camera,
                      *then = &sample_ago(subject, count - 1)->camera;
    double seconds = now->seconds - then->seconds;
    fit.camera_known = seconds > 0.6 * fit.covered;
    if (fit.camera_known) {
        fit.pan = (float)((now->pan - then->pan) / seconds);
        fit.tilt = (float)((now->tilt - then->tilt) / seconds);
        fit.zoom = (float)((now->zoom - then->zoom) / seconds);
    }
    return fit;
}
