/* A constant-velocity Kalman filter in seconds. Centre and size are four independent axes of two
 * states each, so no matrix is ever inverted. Noise scales with the box. */
#include "internal.h"

static const float MIN_SIZE = 1e-3f, MAX_VALUE = 1e7f;

static float square(float value) { return value * value; }

static float scale_of(const kalman *filter, int axis) {
    float mean_size = sqrtf(filter->value[WIDTH] * filter->value[HEIGHT]);
    return axis < WIDTH ? mean_size : filter->value[axis];
}

static void axes_of(const float *box, float *axes) {
    axes[CENTRE_X] = (box[0] + box[2]) / 2;
    axes[CENTRE_Y] = (box[1] + box[3]) / 2;
    axes[WIDTH] = greater(box[2] - box[0], MIN_SIZE);
    axes[HEIGHT] = greater(box[3] - box[1], MIN_SIZE);
}

static float measurement_variance(const kalman *filter, int axis, const st_options *options) {
    return square(scale_of(filter, axis) *
                  (axis < WIDTH ? options->measurement_noise : options->size_measurement_noise));
}

static void keep_in_range(kalman *filter) {
    for (int axis = 0; axis < AXES; axis++) {
        filter->value[axis] =
            clamp(filter->value[axis], axis < WIDTH ? -MAX_VALUE : MIN_SIZE, MAX_VALUE);
        filter->rate[axis] = clamp(filter->rate[axis], -MAX_VALUE, MAX_VALUE);
    }
}

void kalman_start(kalman *filter, const float *box, const st_options *options) {
    /* Things cross the image much faster than they rise, sink or grow. */
    static const float speed_share[AXES] = {1, 0.25f, 0.25f, 0.25f};
    *filter = (kalman){0};
    axes_of(box, filter->value);
    for (int axis = 0; axis < AXES; axis++) {
        filter->value_variance[axis] = measurement_variance(filter, axis, options);
        filter->rate_variance[axis] =
            square(scale_of(filter, axis) * options->initial_speed * speed_share[axis]);
    }
}

void kalman_predict(kalman *filter, float seconds, bool lost, const st_options *options) {
    /* A box shrinks as it slides behind something, and that must not go on while it is hidden. */
    if (lost) filter->rate[WIDTH] = filter->rate[HEIGHT] = 0;
    for (int axis = 0; axis < AXES; axis++) {
        float scale = scale_of(filter, axis);
        float drift =
            square(scale * (axis < WIDTH ? options->position_noise : options->size_noise));
        /* Perspective makes what is already fast in the image accelerate most. */
        float acceleration =
            square(scale * (axis < WIDTH ? options->velocity_noise : options->growth_noise)) +
            square(filter->rate[axis] * options->speed_noise);
        float carried = filter->rate_variance[axis] * seconds;
        filter->value_variance[axis] += seconds * (2 * filter->covariance[axis] + carried + drift +
                                                   acceleration * square(seconds) / 3);
        filter->covariance[axis] += carried + acceleration * square(seconds) / 2;
        filter->rate_variance[axis] += acceleration * seconds;
        filter->value[axis] += filter->rate[axis] * seconds;
    }
    keep_in_range(filter);
}

void kalman_warp(kalman *filter, const float *affine) {
    float x = filter->value[CENTRE_X], y = filter->value[CENTRE_Y];
    float zoom = sqrtf(affine[0] * affine[4] - affine[1] * affine[3]);
    filter->value[CENTRE_X] = affine[0] * x + affine[1] * y + affine[2];
    filter->value[CENTRE_Y] = affine[3] * x + affine[4] * y + affine[5];
    filter->value[WIDTH] *= zoom;
    filter->value[HEIGHT] *= zoom;
    keep_in_range(filter);
}

/* `doubt` runs from 0 for a sure detection to 1 for the weakest that is used. */
void kalman_update(kalman *filter, const float *box, float doubt, const st_options *options) {
    float measured[AXES], noise[AXES];
    axes_of(box, measured);
    for (int axis = 0; axis < AXES; axis++)
        noise[axis] =
            measurement_variance(filter, axis, options) * square(1 + doubt * options->doubt_noise);
    for (int axis = 0; axis < AXES; axis++) {
        float total = filter->value_variance[axis] + noise[axis];
        float value_gain = filter->value_variance[axis] / total,
              rate_gain = filter->covariance[axis] / total;
        float innovation = measured[axis] - filter->value[axis];
        filter->value[axis] += value_gain * innovation;
        filter->rate[axis] += rate_gain * innovation;
        filter->rate_variance[axis] =
            greater(filter->rate_variance[axis] - rate_gain * filter->covariance[axis], 0);
        filter->covariance[axis] *= 1 - value_gain;
        filter->value_variance[axis] *= 1 - value_gain;
    }
    keep_in_range(filter);
}

void kalman_box(const kalman *filter, float *box) {
    for (int axis = 0; axis < 2; axis++) {
        box[axis] = filter->value[axis] - filter->value[axis + WIDTH] / 2;
        box[axis + 2] = filter->value[axis] + filter->value[axis + WIDTH] / 2;
    }
}
