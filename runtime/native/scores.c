/* From the head's logits to scores and matches that do not flicker: a running mean in time, and a
 * match that holds until the score is clearly under the threshold. A rank then keeps one match. */
#include "internal.h"

enum { FITS = 1, CHOSEN = 2 };            /* bits of a track's `matches` */
static const float HOLDER_MARGIN = 0.04f; /* of the holder's height: a near tie changes nothing */

void remap_scores(st_loop *loop, int count, const st_prompt *prompts) {
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        float logits[ST_MAX_PROMPTS];
        uint8_t matches[ST_MAX_PROMPTS];
        for (int prompt = 0; prompt < count; prompt++) {
            int previous = prompts[prompt].previous;
            logits[prompt] = previous < 0 ? NAN : subject->logits[previous];
            matches[prompt] = previous < 0 ? 0 : subject->matches[previous];
        }
        memcpy(subject->logits, logits, count * sizeof *logits);
        memcpy(subject->matches, matches, count * sizeof *matches);
    }
}

/* In pixels. On the ground, the nearer box reaches lower, whatever its size. Boxes that reach the
 * frame's edge, or float in its upper part as birds and signs do, are told apart by their height.
 */
static float nearer_by(const st_loop *loop, const st_track *a, const st_track *b) {
    float lower = a->box[3] - b->box[3], taller = lower - (a->box[1] - b->box[1]);
    bool afloat = greater(a->box[3], b->box[3]) < 0.45f * loop->height && a->label == b->label;
    bool cut = lesser(a->box[3], b->box[3]) > 0.99f * loop->height;
    return afloat || cut ? taller : lower + 0.25f * taller;
}

static float size_of(const float *box) { return sqrtf((box[2] - box[0]) * (box[3] - box[1])); }

/* By how many pixels `a` outranks `b`. Each rank is followed by its opposite. */
static float lead_of(const st_loop *loop, st_rank rank, const st_track *a, const st_track *b) {
    float lead = rank <= ST_FARTHEST    ? nearer_by(loop, a, b)
                 : rank <= ST_RIGHTMOST ? (b->box[0] + b->box[2] - a->box[0] - a->box[2]) / 2
                                        : size_of(a->box) - size_of(b->box);
    return rank % 2 ? lead : -lead;
}

static float margin_of(const st_loop *loop, int index, int prompt) {
    const float *box = loop->rows[index].box;
    return loop->reported[index]->matches[prompt] & CHOSEN ? HOLDER_MARGIN * (box[3] - box[1]) : 0;
}

/* The other tracks that fit the sentence score 0. */
static void keep_first(st_loop *loop, int prompt) {
    int first = -1, prompts = loop->prompts;
    for (int index = 0; index < loop->result.count; index++)
        if (loop->matches[index * prompts + prompt] &&
            (first < 0 ||
             lead_of(loop, loop->asked[prompt].rank, &loop->rows[index], &loop->rows[first]) >
                 margin_of(loop, first, prompt) - margin_of(loop, index, prompt)))
            first = index;
    for (int index = 0; index < loop->result.count; index++) {
        int at = index * prompts + prompt;
        loop->reported[index]->matches[prompt] = loop->matches[at] | (index == first ? CHOSEN : 0);
        if (loop->matches[at] && index != first) loop->matches[at] = 0, loop->scores[at] = 0;
    }
}

void smooth_scores(st_loop *loop, const float *logits) {
    int prompts = loop->prompts;
    for (int index = 0; index < loop->result.count && prompts; index++) {
        track *subject = loop->reported[index];
        int evidence = (subject->colour.weight > 0 ? ST_NEEDS_COLOUR : 0) |
                       (has_motion(subject) ? ST_NEEDS_MOTION : 0);
        float seconds = (float)fmin(loop->time - subject->scored, MAX_GAP_SECONDS);
        float share = seconds > 0 ? 1 - expf(-seconds / loop->options.smoothing_seconds) : 1;
        subject->scored = loop->time;
        for (int prompt = 0; prompt < prompts; prompt++) {
            int at = index * prompts + prompt;
            float *smoothed = &subject->logits[prompt];
            if (loop->asked[prompt].needs & ~evidence) *smoothed = NAN;
            else
                *smoothed =
                    isnan(*smoothed) ? logits[at] : *smoothed + share * (logits[at] - *smoothed);
            float bar =
                loop->threshold_logit - (subject->matches[prompt] ? loop->options.hysteresis : 0);
            loop->matches[at] = *smoothed >= bar;
            subject->matches[prompt] = loop->matches[at] ? subject->matches[prompt] | FITS : 0;
            loop->scores[at] = 1 / (1 + expf(-*smoothed));
        }
    }
    for (int prompt = 0; prompt < prompts; prompt++)
        if (loop->asked[prompt].rank != ST_EVERY) keep_first(loop, prompt);
    loop->result.prompts = prompts;
}
