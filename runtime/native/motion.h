/* What the loop remembers of motion. The structs start as zeros.
 *
 * Lengths in the image are in the frame's longer side, from its centre. Lengths in the world are in
 * the object's own height, which needs no calibration: by similar triangles, offset from the centre
 * over box height is how far it stands to the side, whatever the lens. */
#ifndef SAYTRACK_MOTION_H
#define SAYTRACK_MOTION_H

enum { SPAN_INSTANT, SPAN_SHORT, SPAN_LONG, SPAN_LIFE, SPANS };
enum { WITNESSES = 32 };

/* The camera's motion, added up since the first frame. */
typedef struct {
    double pan, tilt, zoom, seconds;     /* of the image, over the seconds in which it was known */
    double ego_yaw, travel, ego_seconds; /* the same from `ego` */
    double yaw;                          /* from `ego`, or else from the image */
} camera_path;

typedef struct {
    float left, right, top, bottom, x, width, height, lateral;
    bool cut_left, cut_right, cut_top, cut_bottom, cut; /* by the frame's edge */
} view;

enum {
    /* Levels, which one box gives. */
    SIGNAL_LEFT,
    SIGNAL_RIGHT,
    SIGNAL_DEPTH,
    SIGNAL_LOG_WIDTH,
    SIGNAL_LOG_HEIGHT,
    SIGNAL_CUT,
    SIGNAL_GROUND_X, /* metres, where the box meets the ground; these three need the lens */
    SIGNAL_GROUND_Z,
    SIGNAL_STATURE,
    LEVELS,
    /* Sums of steps from one box to the next. Those in the image are in box heights. */
    SIGNAL_X = LEVELS,
    SIGNAL_BOTTOM,
    SIGNAL_CROWD_PAN,
    SIGNAL_PAN,
    SIGNAL_CARRIED_X, /* how far the image's motion alone would have taken the box */
    SIGNAL_CARRIED_Y,
    SIGNAL_ZOOM,
    SIGNAL_YAW,
    SIGNAL_EGO_SWEEP, /* what turning adds to the offset */
    SIGNAL_YAW_DEPTH, /* and takes from the depth */
    SIGNAL_TRAVEL,
    SIGNAL_CAMERA_SECONDS,
    SIGNAL_EGO_SECONDS,
    SIGNALS
};

/* Running least squares against time, in which old samples fade. Means are kept as their distance
 * from the newest sample, so nothing grows with a track's age. */
typedef struct {
    float weight, time_lag, time_variance;
    float lag[SIGNALS], variance[SIGNALS], covariance[SIGNALS];
} trend;

typedef struct {
    bool begun;
    double first, last; /* times of samples */
    camera_path camera;
    view box;
    float levels[LEVELS];
    float crowd_pan; /* the other tracks' vote on how fast the image pans */
    int32_t witness; /* its place among them, if that still bears its ID */
    trend trends[SPANS];
} track_motion;

/* A track's speed in depth, which is remembered after the track has gone. */
typedef struct {
    int64_t id;
    int32_t label;
    double time;
    float trust; /* 0 for an empty place */
    float pace, lateral, aspect, top, stillness, crossing;
} witness;

typedef struct {
    camera_path camera;
    float camera_rates[3]; /* pan, tilt and zoom a second, smoothed */
    float focal_length, pitch_sine, pitch_cosine;
    double polled;
    float crowd_pan, crowd_discord, voters;
    witness witnesses[WITNESSES];
} scene_motion;

enum { TO_THE_RIGHT, TO_THE_LEFT, NEARER, FARTHER, DIRECTIONS };
typedef struct {
    int32_t index; /* among the reported tracks */
    float gap;
    float closeness[DIRECTIONS]; /* of any track with its label, 0 to 1 */
} partner;

/* One frame's working notes on a reported track. */
typedef struct {
    view box;
    float drift; /* across the image, a second */
    float hidden;
    int32_t partner_count;
    partner partners[ST_PARTNERS];
} surroundings;

typedef struct {
    float x, z;
} velocity;

static inline float slope_of(const trend *fit, int signal) {
    return fit->covariance[signal] / greater(fit->time_variance, 1e-5f);
}
static inline float mean_of(const track_motion *motion, int span, int level) {
    return motion->levels[level] + motion->trends[span].lag[level];
}
static inline float lateral_speed(const trend *fit) {
    return (slope_of(fit, SIGNAL_LEFT) + slope_of(fit, SIGNAL_RIGHT)) / 2;
}
static inline float depth_speed(const trend *fit) {
    return slope_of(fit, SIGNAL_DEPTH) + slope_of(fit, SIGNAL_YAW_DEPTH);
}

/* tokens.c: marks a row as present, and fills it with features that are linear up to about 1 and
 * compressed beyond. */
void write_row(float *row, const float *features);
#define WRITE(row, ...) write_row(row, (const float[ST_FEATURES]){0, __VA_ARGS__})

#endif
