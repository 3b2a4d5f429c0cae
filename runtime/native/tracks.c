/* A track's life: born tentative, confirmed by a second sighting, predicted while unseen,
 * forgotten. */
#include "internal.h"

static const float MAX_LABEL_SUPPORT =
    10; /* detections' worth, so that a label can still be corrected */
static const float MATURE_SECONDS = 0.35f;

/* Keeps the live tracks in order of birth, and the dropped ones behind them for reuse. */
static void drop_tracks(st_loop *loop, bool (*finished)(const st_loop *, const track *)) {
    int kept = 0;
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        if (finished(loop, subject)) continue;
        loop->tracks[index] = loop->tracks[kept];
        loop->tracks[kept++] = subject;
    }
    loop->live = kept;
}

static bool expired(const st_loop *loop, const track *subject) {
    /* At a low frame rate, a track seen in the last frame still gets its chance in this one. */
    if (subject->detection_index >= 0) return false;
    return !subject->confirmed || loop->time - subject->seen > loop->options.forget_seconds;
}

static bool unmatched(const st_loop *loop, const track *subject) {
    (void)loop;
    return subject->detection_index < 0;
}

void predict_tracks(st_loop *loop, const float *camera_motion) {
    drop_tracks(loop, expired);
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        kalman_predict(&subject->filter, loop->elapsed, subject->detection_index < 0,
                       &loop->options);
        if (camera_motion) kalman_warp(&subject->filter, camera_motion);
    }
}

static track *start_track(st_loop *loop, const float *box) {
    if (loop->live == ST_MAX_TRACKS) drop_tracks(loop, unmatched);
    if (loop->live == loop->pooled) loop->tracks[loop->live] = &loop->pool[loop->pooled++];
    track *subject = loop->tracks[loop->live++];
    memset(subject, 0, offsetof(track, scored));
    kalman_start(&subject->filter, box, &loop->options);
    subject->born = subject->scored = loop->time;
    for (int prompt = 0; prompt < loop->prompts; prompt++)
        subject->logits[prompt] = NAN, subject->matches[prompt] = 0;
    return subject;
}

static void vote_label(track *subject, int32_t label, float weight) {
    subject->label_support += label == subject->label ? weight : -weight;
    if (subject->label_support <= 0) subject->label = label;
    subject->label_support = lesser(fabsf(subject->label_support), MAX_LABEL_SUPPORT);
}

void update_tracks(st_loop *loop, const st_detections *detections,
                   const st_confidence *confidence) {
    bool callers = detections->ids != NULL;
    for (int row = 0; row < detections->count; row++) {
        const float *box = detections->boxes + 4 * row;
        float sureness = detections->confidences[row];
        track *subject = loop->track_of[row];
        if (subject) {
            float doubt = clamp((1 - sureness) / (1 - confidence->low), 0, 1);
            kalman_update(&subject->filter, box, doubt, &loop->options);
        } else if (callers ||
                   (sureness >= confidence->birth && box[0] < box[2] && box[1] < box[3])) {
            subject = start_track(loop, box);
        } else {
            continue;
        }
        subject->detection_index = row;
        subject->confidence = sureness;
        subject->seen = loop->time;
        if (callers) {
            subject->id = detections->ids[row];
            subject->label = detections->labels[row];
            subject->confirmed = true;
        } else {
            vote_label(subject, detections->labels[row], sureness);
            if (!subject->confirmed && (loop->track_of[row] || loop->fresh))
                subject->id = ++loop->last_id, subject->confirmed = true;
        }
        /* A caller's track keeps its box, and a first box has nothing to be filtered with. */
        if (callers || !loop->track_of[row]) memcpy(subject->box, box, sizeof subject->box);
        else kalman_box(&subject->filter, subject->box);
    }
    loop->fresh = false;
}

/* A missed track is worth predicting once it has a velocity, and unless it may have left the frame.
 */
static bool coasts(const st_loop *loop, track *subject) {
    if (loop->id_source == IDS_CALLERS || subject->seen - subject->born < MATURE_SECONDS)
        return false;
    if (loop->time - subject->seen > loop->options.coast_seconds) return false;
    float *box = subject->box;
    kalman_box(&subject->filter, box);
    return !loop->width ||
           (box[0] > 0 && box[2] < loop->width && box[3] > 0 && box[1] < loop->height);
}

void report_tracks(st_loop *loop) {
    int count = 0;
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        if (!subject->confirmed || (subject->detection_index < 0 && !coasts(loop, subject)))
            continue;
        const float *box = subject->box;
        for (int at = 0; at <= ST_PARTNERS; at++) loop->labels[count][at] = subject->label;
        loop->reported[count] = subject;
        loop->rows[count++] = (st_track){
            .id = subject->id,
            .box = {box[0], box[1], box[2], box[3]},
            .velocity = {subject->filter.rate[CENTRE_X] + loop->shared_velocity[0],
                         subject->filter.rate[CENTRE_Y] + loop->shared_velocity[1]},
            .confidence = subject->confidence,
            .age = (float)(loop->time - subject->born),
            .label = subject->label,
            .detection_index = subject->detection_index,
        };
    }
    loop->result.count = count;
}
