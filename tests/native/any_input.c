/* Drives the public API with seeded input, good and bad: every call either refuses or gives finite
 * answers with distinct IDs, and none allocates. Link with -Wl,--wrap=calloc,--wrap=malloc. */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "check.h"
#include "saytrack.h"

enum { QUERIES = 12, CLASSES = 3, WIDEST = 200, TALLEST = 120 };
static int allocations, prompts;
static uint8_t pixels[(WIDEST + 40) * TALLEST * 4], input[48 * 32 * 3];
static float logits[QUERIES * (CLASSES + 1)], raw_boxes[QUERIES * 4];
static float boxes[ST_MAX_DETECTIONS][4], confidences[ST_MAX_DETECTIONS];
static int32_t labels[ST_MAX_DETECTIONS];
static int64_t ids[ST_MAX_DETECTIONS];

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size) { return allocations++, __real_malloc(size); }
void *__wrap_calloc(size_t count, size_t size) { return allocations++, __real_calloc(count, size); }

static float sometimes_odd(float value, int one_in) {
    static const float odd[] = {NAN, INFINITY, -INFINITY, 0, -1, 1e-30f, 9e5f, -9e5f, 3e38f};
    return below(one_in) ? value : odd[below(sizeof odd / sizeof *odd)];
}

static int detect(void *context) {
    (void)context;
    for (int at = 0; at < QUERIES * (CLASSES + 1); at++)
        logits[at] = sometimes_odd(between(-4, 4), 900);
    for (int at = 0; at < QUERIES * 4; at++)
        raw_boxes[at] = sometimes_odd(0.1f + at % 7 / 9.0f + between(0, 0.02f), 900);
    return below(50) == 0;
}

static int score(void *context, const st_tokens *tokens, float *scored) {
    (void)context;
    for (int at = 0; at < tokens->count * ST_TRACK_TOKENS * ST_FEATURES; at++)
        CHECK(isfinite(tokens->track_features[at]));
    for (int at = 0; at < ST_FRAME_TOKENS * ST_FEATURES; at++)
        CHECK(isfinite(tokens->frame_features[at]));
    for (int at = 0; at < tokens->count * prompts; at++)
        scored[at] = sometimes_odd(between(-5, 5), 5000);
    return below(50) == 0;
}

/* The boxes drift from frame to frame, so that tracks live long enough to have a history. */
static st_detections next_detections(int count, bool with_ids, bool scattered) {
    for (int at = 0; at < count; at++) {
        float x = scattered ? between(-9e4f, 9e4f) : at * 37 % 190 + between(0, 3),
              y = at * 23 % 110 + between(0, 3);
        memcpy(boxes[at], (float[]){x, y, x + at % 5 * 9, y + 20}, sizeof *boxes);
        confidences[at] = scattered ? 1 : between(0.2f, 1);
        labels[at] = at % 3;
        ids[at] = scattered ? (int64_t)(random_state + at) : at - 3;
    }
    if (count) {
        float *corner = &boxes[below(count)][below(4)];
        *corner = sometimes_odd(*corner, 4);
        confidences[0] = sometimes_odd(confidences[0], 30);
    }
    return (st_detections){count, boxes[0], confidences, labels, with_ids ? ids : NULL};
}

static void change_prompts(st_loop *loop) {
    st_prompt asked[ST_MAX_PROMPTS];
    int32_t count = below(20) ? below(4) : ST_MAX_PROMPTS;
    for (int at = 0; at < count; at++)
        asked[at] = (st_prompt){(uint8_t)(below(6) ? below(2) * 2 : 3),
                                (st_rank)below(ST_SMALLEST + 1), below(prompts + 1) - 1};
    st_set_camera(loop, below(3) ? &(st_camera){sometimes_odd(1.4f, 5), sometimes_odd(1.6f, 5),
                                                sometimes_odd(0.1f, 5)}
                                 : NULL);
    if (st_set_prompts(loop, count, asked, sometimes_odd(0.5f, 10)) == ST_OK) prompts = count;
}

static void check_result(const st_result *result) {
    CHECK(result->prompts == prompts);
    for (int stage = 0; stage < ST_STAGES; stage++)
        CHECK(0 < result->stage_times[stage] &&
              result->stage_times[stage] <= result->stage_times[stage + 1]);
    for (int at = 0; at < result->count; at++) {
        const st_track *row = &result->tracks[at];
        CHECK(isfinite(row->box[0] + row->box[1] + row->box[2] + row->box[3] + row->velocity[0] +
                       row->velocity[1]));
        CHECK(row->box[0] <= row->box[2] && row->box[1] <= row->box[3]);
        for (int other = at > 50 ? at - 50 : 0; other < at; other++)
            CHECK(result->tracks[other].id != row->id);
    }
    for (int at = 0; at < result->count * prompts; at++)
        CHECK(isnan(result->scores[at]) ? !result->matches[at]
                                        : result->scores[at] >= 0 && result->scores[at] <= 1);
}

int main(void) {
    st_loop *loop = st_create(NULL);
    CHECK(loop && allocations == 1);
    st_engines engines = {.input_width = 48,
                          .input_height = 32,
                          .queries = QUERIES,
                          .classes = CLASSES,
                          .duplicate_overlap = 0.8f,
                          .confidence = {0.3f, 0.6f, 0.7f},
                          .input = input,
                          .logits = logits,
                          .boxes = raw_boxes,
                          .detect = detect,
                          .score = score};
    for (size_t at = 0; at < sizeof pixels; at++) pixels[at] = (uint8_t)below(256);
    int accepted = 0, refused = 0, tracks = 0;
    for (int video = 0; video < 120; video++) {
        st_reset(loop);
        int width = 1 + below(video % 4 ? WIDEST : 3), height = 1 + below(TALLEST),
            source = below(3);
        bool crowded = video % 20 == 0;
        double time = video % 3 ? 0 : 1.8e9;
        for (int index = 0; index < (crowded ? 8 : 60); index++) {
            if (!below(12)) change_prompts(loop);
            time += below(30) ? between(0, 0.12f) : (double[]){0, 1e-9, 5, 1e12}[below(4)];
            float motion[6] = {sometimes_odd(1, 9), 0, sometimes_odd(2, 9), 0,
                               sometimes_odd(1, 9), 0};
            st_ego ego = {sometimes_odd(9, 20), sometimes_odd(0.3f, 20)};
            st_frame frame = {below(40) ? time : sometimes_odd(0, 1),
                              {below(10) ? pixels + 12 * below(10) : NULL,
                               below(60) ? width : below(3) - 1, height, 4 * WIDEST,
                               video % 2 ? ST_BGRX : (st_pixel_format)below(7),
                               below(9) ? pixels : NULL, below(9) ? WIDEST : 1},
                              below(8) ? NULL : motion,
                              below(8) ? NULL : pixels,
                              video % 4 ? NULL : &ego};
            st_detections seen =
                next_detections(crowded ? ST_MAX_DETECTIONS : below(25), source == 1, crowded);
            st_status status =
                st_step(loop, &engines, &frame, source == 2 && !crowded ? NULL : &seen);
            CHECK(strcmp(st_status_text(status), "unknown status"));
            if (status == ST_OK)
                check_result(st_get_result(loop)), tracks += st_get_result(loop)->count;
            accepted += status == ST_OK, refused += status != ST_OK;
            CHECK(status != ST_OK || st_add_detections(loop, &seen, NULL) != ST_OK);
            CHECK(status != ST_OK || st_finish_frame(loop, logits) == ST_ERROR_PHASE);
        }
    }
    CHECK(st_step(NULL, NULL, NULL, NULL) == ST_ERROR_ARGUMENT &&
          st_step(loop, NULL, NULL, NULL) == ST_ERROR_ARGUMENT);
    printf("%d frames accepted with %d tracks, %d refused\n", accepted, tracks, refused);
    CHECK(accepted > 2000 && refused > 500 && tracks > 10000 && allocations == 1);
    st_destroy(loop);
}
