/* A loop's life and settings, and the checks on what hosts pass in. */
#include <stdlib.h>

#include "internal.h"

st_options st_default_options(void) {
    return (st_options){
        .confidence = {.low = 0.1f, .high = 0.42f, .birth = 0.6f},
        .measurement_noise = 0.03f,
        .doubt_noise = 4.1f,
        .size_measurement_noise = 0.04f,
        .position_noise = 0.1f,
        .size_noise = 0.12f,
        .velocity_noise = 0.2f,
        .growth_noise = 0.1f,
        .speed_noise = 0.7f,
        .initial_speed = 6.8f,
        .gate_margin = 1,
        .first_overlap = 0.2f,
        .second_overlap = 0.68f,
        .lost_penalty = 0.5f,
        .camera_gain = 0.8f,
        .coast_seconds = 0.11f,
        .forget_seconds = 2.5f,
        .smoothing_seconds = 0.15f,
        .hysteresis = 0.5f,
    };
}

st_loop *st_create(const st_options *options) {
    /* About 25 MB of address space; pages that a small scene never touches cost no memory. */
    st_loop *loop = calloc(1, sizeof *loop);
    if (!loop) return NULL;
    loop->options = options ? *options : st_default_options();
    st_reset(loop);
    return loop;
}

void st_destroy(st_loop *loop) { free(loop); }

void st_reset(st_loop *loop) {
    if (!loop) return;
    loop->phase = PHASE_IDLE;
    loop->id_source = IDS_UNDECIDED;
    loop->fresh = true;
    loop->frames = 0;
    loop->live = loop->width = loop->height = 0;
    loop->pyramids[0].width = loop->pyramids[1].width = 0;
    loop->motion = (scene_motion){0};
    loop->scene_colour = (scene_colour){0};
    loop->result =
        (st_result){.tracks = loop->rows, .scores = loop->scores, .matches = loop->matches};
}

const st_result *st_get_result(const st_loop *loop) { return loop ? &loop->result : NULL; }

st_status st_set_prompts(st_loop *loop, int32_t count, const st_prompt *prompts, float threshold) {
    if (!loop || count < 0 || count > ST_MAX_PROMPTS || (count && !prompts) ||
        !(threshold > 0 && threshold < 1))
        return ST_ERROR_ARGUMENT;
    for (int at = 0; at < count; at++)
        if (prompts[at].previous >= loop->prompts || (unsigned)prompts[at].rank > ST_SMALLEST)
            return ST_ERROR_ARGUMENT;
    remap_scores(loop, count, prompts);
    for (int at = 0; at < count; at++) loop->asked[at] = prompts[at];
    loop->prompts = count;
    loop->threshold_logit = logf(threshold / (1 - threshold));
    return ST_OK;
}

st_status st_set_camera(st_loop *loop, const st_camera *camera) {
    static const float DEGREE = 3.14159265f / 180;
    if (!loop) return ST_ERROR_ARGUMENT;
    if (camera &&
        !(camera->field_of_view >= 4.999f * DEGREE && camera->field_of_view <= 170.001f * DEGREE &&
          camera->height >= 0 && camera->height <= 200 && fabsf(camera->pitch) <= 90.001f * DEGREE))
        return ST_ERROR_CAMERA;
    loop->lens = camera ? *camera : (st_camera){0};
    return ST_OK;
}

static bool plausible_motion(const float *affine) {
    for (int at = 0; at < 6; at++)
        if (!(fabsf(affine[at]) <= (at % 3 == 2 ? 1e6f : 10))) return false;
    return affine[0] * affine[4] - affine[1] * affine[3] >= 0.01f;
}

static st_status check_size(int32_t width, int32_t height) {
    return check_image(&(st_image){.width = width, .height = height});
}

st_status check_frame(const st_loop *loop, const st_frame *frame, const st_engines *detector) {
    if (!loop || !frame) return ST_ERROR_ARGUMENT;
    const st_image *image = &frame->image;
    if (!isfinite(frame->time)) return ST_ERROR_TIME;
    if (loop->phase != PHASE_IDLE && frame->time < loop->time) return ST_ERROR_TIME_BACKWARDS;
    if (loop->frames == 2 &&
        lesser(loop->elapsed, (float)fmin(frame->time - loop->time, 1e6)) > MAX_GAP_SECONDS)
        return ST_ERROR_TIME_UNIT;
    if (frame->camera_motion && !plausible_motion(frame->camera_motion))
        return ST_ERROR_CAMERA_MOTION;
    if (frame->ego && !(fabsf(frame->ego->speed) <= 100 && fabsf(frame->ego->yaw_rate) <= 7))
        return ST_ERROR_EGO;
    bool picture = has_picture(frame);
    if (detector && !picture) return ST_ERROR_NEEDS_IMAGE;
    if (detector && !frame->small &&
        (!detector->input || check_size(detector->input_width, detector->input_height)))
        return ST_ERROR_ARGUMENT;
    for (int prompt = 0; prompt < loop->prompts; prompt++)
        if (loop->asked[prompt].needs & ST_NEEDS_COLOUR && !picture) return ST_ERROR_NEEDS_COLOUR;
    if (!picture && !image->width && !image->height)
        return loop->prompts && !loop->width ? ST_ERROR_NEEDS_SIZE : ST_OK;
    if (loop->width && (image->width != loop->width || image->height != loop->height))
        return ST_ERROR_SIZE_CHANGED;
    return check_image(image);
}

st_status check_additions(const st_loop *loop, const st_detections *detections) {
    int32_t faulty;
    st_status status = loop ? st_check_detections(detections, &faulty) : ST_ERROR_ARGUMENT;
    if (status != ST_OK || !detections->count) return status;
    if (!detections->labels) return ST_ERROR_ARGUMENT;
    return loop->id_source == (detections->ids ? IDS_OURS : IDS_CALLERS) ? ST_ERROR_MIXED_IDS
                                                                         : ST_OK;
}

void st_small_size(int32_t frame_width, int32_t frame_height, int32_t *width, int32_t *height) {
    double scale = fmin(1, sqrt((double)SMALL_PIXELS / frame_width / frame_height));
    *width = (int32_t)fmax(1, frame_width * scale);
    *height = (int32_t)fmax(1, frame_height * scale);
}

st_status st_resize(st_loop *loop, const st_image *image, uint8_t *rgb, int32_t width,
                    int32_t height) {
    if (!loop || !image || !image->pixels || !rgb) return ST_ERROR_ARGUMENT;
    st_status status = check_size(width, height) ? ST_ERROR_SIZE : check_image(image);
    if (status == ST_OK) resize_to_rgb(&loop->resizer, image, rgb, width, height);
    return status;
}

st_status st_decode(st_loop *loop, const st_engines *detector, int32_t frame_width,
                    int32_t frame_height, st_detections *detections) {
    if (!loop || !detector || !detector->logits || !detector->boxes || !detections ||
        detector->classes < 1 || !(detector->duplicate_overlap > 0))
        return ST_ERROR_ARGUMENT;
    if (detector->queries < 0 || detector->queries > ST_MAX_DETECTIONS)
        return ST_ERROR_DETECTION_COUNT;
    if (check_size(frame_width, frame_height)) return ST_ERROR_SIZE;
    return decode_boxes(&loop->decoder, detector, frame_width, frame_height, detections);
}

const char *st_status_text(st_status status) {
    switch (status) {
    case ST_OK: return "no error";
    case ST_ERROR_ARGUMENT: return "an argument is missing or out of range";
    case ST_ERROR_PHASE: return "a frame's phases were called out of order";
    case ST_ERROR_TIME: return "the time is not a finite number of seconds";
    case ST_ERROR_TIME_BACKWARDS:
        return "time runs backwards; reset the tracker to start another video";
    case ST_ERROR_TIME_UNIT:
        return "time must be in seconds, and the first frames are each more than 10 apart";
    case ST_ERROR_SIZE: return "a frame's width and height must be from 1 to 16384 pixels";
    case ST_ERROR_SIZE_CHANGED:
        return "the frame size changed; reset the tracker to go on at another size";
    case ST_ERROR_NEEDS_SIZE: return "sentences need the frame's size: give an image or frame_size";
    case ST_ERROR_NEEDS_COLOUR:
        return "a sentence about colour needs an image, and this frame has none";
    case ST_ERROR_NEEDS_IMAGE:
        return "a frame needs an image or detections, and this one has neither";
    case ST_ERROR_CAMERA_MOTION:
        return "the camera motion is not a finite 2x3 transform that keeps the image's orientation";
    case ST_ERROR_EGO:
        return "ego must be a speed within 100 metres a second and a yaw rate within 7 radians a "
               "second";
    case ST_ERROR_CAMERA:
        return "a camera has a field of view of 5 to 170 degrees, a height of at most 200 metres "
               "and a pitch within 90 degrees";
    case ST_ERROR_DETECTION_COUNT: return "a frame can have at most 2048 detections";
    case ST_ERROR_BOX:
        return "a box must be finite corners with x1 <= x2 and y1 <= y2, within a million pixels";
    case ST_ERROR_CONFIDENCE: return "a confidence must be from 0 to 1";
    case ST_ERROR_DUPLICATE_ID: return "an ID is used twice in one frame";
    case ST_ERROR_MIXED_IDS:
        return "detections must come with IDs in every frame or in none; reset the tracker to "
               "change over";
    case ST_ERROR_ENGINE: return "an engine failed";
    case ST_ERROR_ENGINE_OUTPUT:
        return "an engine returned NaN or infinity; rebuild the bundle at a higher precision";
    }
    return "unknown status";
}
