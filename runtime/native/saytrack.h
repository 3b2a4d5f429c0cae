/* The saytrack frame loop.
 *
 * Threading: one st_loop serves one camera, from one thread at a time. Loops share nothing.
 * Memory is allocated in st_create alone. A call that refuses its input changes nothing.
 * Boxes are corners (x1, y1, x2, y2) in frame pixels, and time is in seconds.
 *
 *     st_options options = st_default_options();
 *     st_loop *loop = st_create(&options);
 *     st_frame frame = {.time = 0.1, .image = {.width = 1242, .height = 375}};
 *     st_detections seen = {1, (float[]){10, 20, 110, 80}, (float[]){0.9f}, (int32_t[]){0}, NULL};
 *     st_status status = st_step(loop, NULL, &frame, &seen);
 *     if (status != ST_OK) puts(st_status_text(status));
 *     const st_result *result = st_get_result(loop);
 *     for (int i = 0; i < result->count; i++) printf("%lld\n", (long long)result->tracks[i].id);
 *     st_destroy(loop);
 */
#ifndef SAYTRACK_H
#define SAYTRACK_H

#include <stdint.h>

enum {
    ST_FEATURES = 32,
    ST_TRACK_TOKENS = 15,
    ST_PARTNERS = 3, /* nearby tracks that a relation can name */
    ST_FRAME_TOKENS = 2,
    ST_MAX_DETECTIONS = 2048,
    ST_MAX_TRACKS = 4096,
    ST_MAX_PROMPTS = 128,
    ST_MAX_SIDE = 16384,
};

typedef enum {
    ST_OK,
    ST_ERROR_ARGUMENT,
    ST_ERROR_PHASE,
    ST_ERROR_TIME,
    ST_ERROR_TIME_BACKWARDS,
    ST_ERROR_TIME_UNIT,
    ST_ERROR_SIZE,
    ST_ERROR_SIZE_CHANGED,
    ST_ERROR_NEEDS_SIZE,
    ST_ERROR_NEEDS_COLOUR,
    ST_ERROR_NEEDS_IMAGE,
    ST_ERROR_CAMERA_MOTION,
    ST_ERROR_EGO,
    ST_ERROR_CAMERA,
    ST_ERROR_DETECTION_COUNT,
    ST_ERROR_BOX,
    ST_ERROR_CONFIDENCE,
    ST_ERROR_DUPLICATE_ID,
    ST_ERROR_MIXED_IDS,
    ST_ERROR_ENGINE,
    ST_ERROR_ENGINE_OUTPUT,
} st_status;

/* NV12 and YUYV are limited-range BT.601. YUYV has an even width. */
typedef enum { ST_BGR, ST_RGB, ST_BGRX, ST_RGBX, ST_NV12, ST_YUYV } st_pixel_format;
enum { ST_NEEDS_COLOUR = 1, ST_NEEDS_MOTION = 2 };
typedef enum {
    ST_EVERY,
    ST_NEAREST,
    ST_FARTHEST,
    ST_LEFTMOST,
    ST_RIGHTMOST,
    ST_LARGEST,
    ST_SMALLEST
} st_rank;

typedef struct {
    uint8_t needs;    /* ST_NEEDS_ bits */
    st_rank rank;     /* which of the tracks that fit the sentence match it */
    int32_t previous; /* its place in the set before, so that its scores carry on, or -1 */
} st_prompt;

/* A pinhole camera that looks along the direction of travel. Radians and metres. */
typedef struct {
    float field_of_view; /* from the left edge to the right */
    float height;        /* over the ground; 0 where that is unknown */
    float pitch;         /* downward */
} st_camera;

typedef struct {
    float speed;    /* metres a second, forward */
    float yaw_rate; /* radians a second, to the left */
} st_ego;

typedef struct {
    const uint8_t *pixels; /* NULL where only the size is known */
    int32_t width, height; /* both 0 where that is unknown too */
    int64_t stride;        /* bytes from one row to the next */
    st_pixel_format format;
    const uint8_t *chroma; /* NV12's second plane: a U and a V for every 2x2 pixels */
    int64_t chroma_stride;
} st_image;

typedef struct {
    double time;
    st_image image;
    /* [2, 3], previous frame's pixels -> this one's; NULL to measure it */
    const float *camera_motion;
    /* For a host that preprocesses on a GPU, and NULL otherwise: the frame as packed RGB at
     * st_small_size. Then `image` gives only the size, and the host feeds its detector itself. */
    const uint8_t *small;
    const st_ego *ego; /* the camera's own motion, or NULL */
} st_frame;

typedef struct {
    int32_t count;
    const float *boxes;       /* [count, 4] */
    const float *confidences; /* [count], 0 to 1 */
    const int32_t *labels;    /* [count], in any numbering that the caller keeps */
    const int64_t *ids;       /* [count] from the caller's own tracker, or NULL */
} st_detections;

/* Detections from `high` up are matched first; those from `low` up only continue a track; an
 * unmatched one from `birth` up starts a track. */
typedef struct {
    float low, high, birth;
} st_confidence;

/* Noise is a standard deviation in box sizes, and per second where it builds up. */
typedef struct {
    st_confidence confidence; /* for supplied detections; an engine's detector brings its own */
    float measurement_noise, doubt_noise, size_measurement_noise;
    float position_noise, size_noise, velocity_noise, growth_noise, speed_noise, initial_speed;
    float gate_margin; /* boxes grow by this many deviations of the prediction before they are
                          compared */
    float first_overlap, second_overlap, lost_penalty, camera_gain;
    float coast_seconds;                 /* an unseen track is still reported for this long */
    float forget_seconds;                /* and keeps its ID for this long */
    float smoothing_seconds, hysteresis; /* of a sentence's logit */
} st_options;

typedef struct {
    int64_t id;
    float box[4];
    float velocity[2]; /* of the centre, pixels a second, without the camera's known motion */
    float confidence, age;
    int32_t label;
    int32_t detection_index; /* below 0 for a predicted box */
} st_track;

/* Both are borrowed from the loop, describe the same tracks, and last until its next frame. */
typedef struct {
    int32_t count;
    const float *track_features; /* [count, ST_TRACK_TOKENS, ST_FEATURES] */
    const int32_t *labels; /* [count, 1 + ST_PARTNERS]; its own stands for an absent partner */
    const float *frame_features; /* [ST_FRAME_TOKENS, ST_FEATURES] */
} st_tokens;

typedef enum {
    ST_PREPROCESS,
    ST_CAMERA_MOTION,
    ST_DETECT,
    ST_ASSOCIATE,
    ST_TOKENS,
    ST_SCORE,
    ST_FINISH,
    ST_STAGES
} st_stage;

typedef struct {
    int32_t count, prompts;
    const st_track *tracks; /* [count] */
    const float *scores;    /* [count, prompts], NaN until the track has the evidence */
    const uint8_t *matches; /* [count, prompts] */
    /* When each stage began and the last one ended, on CLOCK_MONOTONIC. */
    double stage_times[ST_STAGES + 1];
} st_result;

/* The networks, as callbacks that return 0 on success. The host owns the three buffers. */
typedef struct {
    void *context;
    int32_t input_width, input_height, queries, classes;
    const int32_t *labels; /* [classes], each class's label; NULL numbers them from 0 */
    st_confidence confidence;
    float duplicate_overlap; /* from this IoU up, the less sure of two boxes is dropped */
    uint8_t *input;          /* [input_height, input_width, 3] RGB, filled before `detect` */
    float *logits;           /* [queries, classes + 1], "no object" last, filled by `detect` */
    float *boxes;            /* [queries, 4], centre and size from 0 to 1, filled by `detect` */
    int (*detect)(void *context);
    int (*score)(void *context, const st_tokens *tokens, float *logits); /* -> [count, prompts] */
} st_engines;

typedef struct st_loop st_loop;

st_options st_default_options(void);
st_loop *st_create(const st_options *options); /* NULL when out of memory */
void st_destroy(st_loop *loop);
void st_reset(st_loop *loop); /* forgets tracks, clock and frame size; no ID is used again */
const char *st_status_text(st_status status);

/* For a profiler: `watcher` is called as each stage begins, and with ST_STAGES. NULL stops it. */
void st_watch(st_loop *loop, void (*watcher)(void *context, st_stage stage), void *context);

/* A score from `threshold` up (between 0 and 1) is a match. */
st_status st_set_prompts(st_loop *loop, int32_t count, const st_prompt *prompts, float threshold);
st_status st_set_camera(st_loop *loop, const st_camera *camera); /* NULL where it is unknown */

/* A whole frame. With no `detections` the engines' detector finds them. `engines` may be NULL
 * where there are detections and no prompts. */
st_status st_step(st_loop *loop, const st_engines *engines, const st_frame *frame,
                  const st_detections *detections);
const st_result *st_get_result(const st_loop *loop);

/* The phases of st_step, for a host that drives its networks itself. A frame may be abandoned by
 * beginning the next. `detector` gives the input buffer to fill, or is NULL. */
st_status st_begin_frame(st_loop *loop, const st_frame *frame, const st_engines *detector);
st_status st_add_detections(st_loop *loop, const st_detections *detections,
                            const st_confidence *confidence);
st_status st_read_tokens(st_loop *loop, st_tokens *tokens); /* also once the frame is finished */
st_status st_finish_frame(st_loop *loop, const float *logits);

/* Single stages. `st_check_detections` stores the index of a faulty detection. */
st_status st_check_detections(const st_detections *detections, int32_t *faulty);
void st_small_size(int32_t frame_width, int32_t frame_height, int32_t *width, int32_t *height);
st_status st_resize(st_loop *loop, const st_image *image, uint8_t *rgb, int32_t width,
                    int32_t height);
st_status st_decode(st_loop *loop, const st_engines *detector, int32_t frame_width,
                    int32_t frame_height, st_detections *detections);

#endif
