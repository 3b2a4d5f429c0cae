/* From the head's logits to scores and matches that do not flicker: a running mean in time, and a
 * match that holds until the score is clearly under the threshold. */
#include "internal.h"

void remap_scores(st_loop *loop, int count, const int32_t *previous) {
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        float logits[ST_MAX_PROMPTS];
        uint8_t matches[ST_MAX_PROMPTS];
        for (int prompt = 0; prompt < count; prompt++) {
            logits[prompt] = previous[prompt] < 0 ? NAN : subject->logits[previous[prompt]];
            matches[prompt] = previous[prompt] >= 0 && subject->matches[previous[prompt]];
        }
        memcpy(subject->logits, logits, count * sizeof *logits);
        memcpy(subject->matches, matches, count * sizeof *matches);
    }
}

void smooth_scores(st_loop *loop, const float *logits) {
    int prompts = loop->prompts;
    for (int index = 0; index < loop->result.count && prompts; index++) {
        track *subject = loop->reported[index];
        int evidence = (subject->colour_weight > 0 ? ST_NEEDS_COLOUR : 0) |
                       (has_motion(subject) ? ST_NEEDS_MOTION : 0);
        float seconds = (float)fmin(loop->time - subject->scored, MAX_GAP_SECONDS);
        float share = seconds > 0 ? 1 - expf(-seconds / loop->options.smoothing_seconds) : 1;
        subject->scored = loop->time;
        for (int prompt = 0; prompt < prompts; prompt++) {
            int at = index * prompts + prompt;
            float *smoothed = &subject->logits[prompt];
            if (loop->needs[prompt] & ~evidence) *smoothed = NAN;
            else
                *smoothed =
                    isnan(*smoothed) ? logits[at] : *smoothed + share * (logits[at] - *smoothed);
            float bar =
                loop->threshold_logit - (subject->matches[prompt] ? loop->options.hysteresis : 0);
            loop->matches[at] = subject->matches[prompt] = *smoothed >= bar;
            loop->scores[at] = 1 / (1 + expf(-*smoothed));
        }
    }
    loop->result.prompts = prompts;
}
