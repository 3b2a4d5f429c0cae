/* State and stages that the library's files share. Hosts include saytrack.h alone. */
#ifndef SAYTRACK_INTERNAL_H
#define SAYTRACK_INTERNAL_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "saytrack.h"

#pragma GCC visibility push(hidden)

#include "colour.h"

enum {
    SMALL_PIXELS = 81920, /* the one image that colour and camera motion read */
    PYRAMID_LEVELS = 4,
    OWNER_CELL = 2, /* small-image pixels along one cell of the owner map */
    EDGES_PER_ROW = 16,
    ID_TABLE = 2 * ST_MAX_DETECTIONS,
};

#define MAX_GAP_SECONDS 10 /* no track outlives a longer pause between two frames */

typedef float lanes __attribute__((vector_size(16))); /* one SSE or NEON register */

static inline float lesser(float a, float b) { return a < b ? a : b; }
static inline float greater(float a, float b) { return a > b ? a : b; }
static inline float clamp(float value, float low, float high) {
    return lesser(greater(value, low), high);
}

#include "motion.h"

enum {
    TOKEN_PLACE,
    TOKEN_SPANS,
    TOKEN_RELATIVE_PACES = TOKEN_SPANS + SPANS,
    TOKEN_PACES,
    TOKEN_COURSE,
    TOKEN_PARTNERS,
    TOKEN_COLOUR = TOKEN_PARTNERS + ST_PARTNERS,
};
_Static_assert(TOKEN_COLOUR + 4 == ST_TRACK_TOKENS, "every track token has a place");

/* geometry.c */
typedef struct {
    float key;
    int32_t index;
} keyed;
void sort_keyed(keyed *items, int count);
float median(keyed *items, int count); /* sorts them */
float box_iou(const float *a, const float *b);

/* resize.c */
typedef struct {
    float row[4 * ST_MAX_SIDE + 4];
    float column_weights[5 * ST_MAX_SIDE], row_weights[2 * ST_MAX_SIDE + 2];
    float planar_rows[2 * ST_MAX_SIDE], chroma_weights[ST_MAX_SIDE]; /* for YUV */
    int32_t first[ST_MAX_SIDE], taps[ST_MAX_SIDE];
} resizer;
st_status check_image(const st_image *image);
void resize_to_rgb(resizer *scratch, const st_image *image, uint8_t *rgb, int width, int height);

/* detections.c */
typedef struct {
    keyed ranked[ST_MAX_DETECTIONS];
    float boxes[ST_MAX_DETECTIONS][4], confidences[ST_MAX_DETECTIONS];
    int32_t labels[ST_MAX_DETECTIONS];
} decoder;
typedef struct {
    const int64_t *ids;
    uint32_t mask;
    int16_t entries[ID_TABLE];
} id_table;
int index_ids(id_table *table, const st_detections *detections); /* first duplicate, or -1 */
int find_id(const id_table *table, int64_t id);                  /* its detection, or -1 */
st_status decode_boxes(decoder *scratch, const st_engines *detector, int width, int height,
                       st_detections *detections);

/* assign.c */
typedef struct {
    int32_t column;
    float gain;
} edge;
typedef struct {
    edge edges[ST_MAX_DETECTIONS][EDGES_PER_ROW];
    int32_t edge_count[ST_MAX_DETECTIONS];
    int32_t column_of[ST_MAX_DETECTIONS], row_of[ST_MAX_TRACKS]; /* the answer; -1 for unmatched */
    double row_price[ST_MAX_DETECTIONS], column_price[ST_MAX_TRACKS], distance[ST_MAX_TRACKS];
    int32_t reached_from[ST_MAX_TRACKS], reached[ST_MAX_TRACKS];
} assignment;
void add_edge(assignment *problem, int row, int column, float gain);
void assign(assignment *problem, int rows, int columns);

/* kalman.c */
enum { CENTRE_X, CENTRE_Y, WIDTH, HEIGHT, AXES };
typedef struct {
    float value[AXES], rate[AXES];
    float value_variance[AXES], covariance[AXES], rate_variance[AXES];
} kalman;
void kalman_start(kalman *filter, const float *box, const st_options *options);
void kalman_predict(kalman *filter, float seconds, bool lost, const st_options *options);
void kalman_warp(kalman *filter, const float *affine);
void kalman_update(kalman *filter, const float *box, float doubt, const st_options *options);
void kalman_box(const kalman *filter, float *box);

typedef struct {
    kalman filter;
    int64_t id;
    bool confirmed;
    int32_t label, detection_index;
    float label_support, confidence;
    float box[4];
    double born, seen;
    track_colour colour;
    track_motion motion;
    double scored;
    float logits[ST_MAX_PROMPTS]; /* smoothed; NaN until there is evidence */
    uint8_t matches[ST_MAX_PROMPTS];
} track;

typedef struct {
    int32_t width, height; /* 0 when this frame has no image */
    uint8_t rgb[3 * SMALL_PIXELS];
    int16_t owners[SMALL_PIXELS]; /* the nearest reported track over each cell, or -1 */
} small_image;
static inline int owner_index(const small_image *image, int x, int y) {
    return y / OWNER_CELL * ((image->width + OWNER_CELL - 1) / OWNER_CELL) + x / OWNER_CELL;
}

/* camera_motion.c */
typedef struct {
    int width, height; /* 0 when it is empty */
    float levels[2 * SMALL_PIXELS];
} pyramid;
typedef enum { CAMERA_UNKNOWN, CAMERA_KNOWN, CAMERA_CUT } camera_state;
void build_pyramid(pyramid *grey, const small_image *image);
camera_state measure_camera_motion(const pyramid *before, const pyramid *now,
                                   const small_image *image, float *affine);

struct st_loop {
    st_options options;
    enum { PHASE_IDLE, PHASE_BEGUN, PHASE_TRACKED, PHASE_FINISHED } phase;
    enum { IDS_UNDECIDED, IDS_OURS, IDS_CALLERS } id_source;
    bool fresh; /* no detections have been added since the start or a cut */
    double time;
    float elapsed;
    int64_t frames; /* begun since the start */
    int32_t width, height;
    int64_t last_id;

    st_stage stage;
    void (*watcher)(void *context, st_stage stage);
    void *watcher_context;

    st_camera lens; /* all 0 where it is unknown */
    bool ego_known;
    st_ego ego;
    scene_colour scene_colour;

    bool camera_known;
    scene_motion motion;
    float shared_velocity[2]; /* of all tracks in this frame, beyond their filters' own */
    int current_pyramid;

    int32_t prompts;
    st_prompt asked[ST_MAX_PROMPTS];
    float threshold_logit;

    /* `tracks` is a permutation of the first `pooled` entries of `pool`, the live ones first. */
    int32_t live, pooled;
    track *tracks[ST_MAX_TRACKS], *reported[ST_MAX_TRACKS];
    st_result result;
    st_track rows[ST_MAX_TRACKS];
    int32_t labels[ST_MAX_TRACKS][1 + ST_PARTNERS];
    float frame_features[ST_FRAME_TOKENS][ST_FEATURES];
    float track_features[ST_MAX_TRACKS][ST_TRACK_TOKENS][ST_FEATURES];
    float logits[ST_MAX_TRACKS * ST_MAX_PROMPTS], scores[ST_MAX_TRACKS * ST_MAX_PROMPTS];
    uint8_t matches[ST_MAX_TRACKS * ST_MAX_PROMPTS];

    keyed order[ST_MAX_TRACKS], second_order[ST_MAX_TRACKS];
    track *track_of[ST_MAX_DETECTIONS];
    surroundings surroundings[ST_MAX_TRACKS];
    assignment assignment;
    decoder decoder;
    resizer resizer;
    small_image small;
    pyramid pyramids[2];
    track pool[ST_MAX_TRACKS];
};

/* api.c */
static inline bool has_picture(const st_frame *frame) {
    return frame->image.pixels || frame->small;
}
st_status check_frame(const st_loop *loop, const st_frame *frame, const st_engines *detector);
st_status check_additions(const st_loop *loop, const st_detections *detections);

/* stages.c */
void enter_stage(st_loop *loop, st_stage stage);

/* associate.c: both fill `track_of` */
void associate(st_loop *loop, const st_detections *detections, const st_confidence *confidence);
void associate_by_id(st_loop *loop, const st_detections *detections);

/* tracks.c */
void predict_tracks(st_loop *loop, const float *camera_motion);
void update_tracks(st_loop *loop, const st_detections *detections, const st_confidence *confidence);
void report_tracks(st_loop *loop);

/* history.c */
view view_of(const st_loop *loop, const float *box);
float dip_of(const scene_motion *scene, float y);
void measure_levels(const st_loop *loop, const view *box, float *levels);
void record_camera(st_loop *loop, const float *affine);
void record_history(st_loop *loop);
bool has_motion(const track *subject);

/* crowd.c, partners.c, tokens.c */
enum { CROWD_FEATURES = 12 };
void poll_crowd(st_loop *loop);
void write_crowd(st_loop *loop);
void write_partners(st_loop *loop);
void write_course(const st_loop *loop, const track *subject, const float *crowd, float *row);
velocity own_velocity(const st_loop *loop, const trend *fit);
void write_tokens(st_loop *loop);

/* scores.c */
void remap_scores(st_loop *loop, int count, const st_prompt *prompts);
void smooth_scores(st_loop *loop, const float *logits);

#pragma GCC visibility pop

#endif
