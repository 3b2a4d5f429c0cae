/* The frame path, top to bottom: begin (preprocess, camera motion, predict), add detections
 * (associate, update, record), read tokens, finish (smooth), and the driver that runs them in turn.
 */
#include "internal.h"

#define TRY(call)                                                                                  \
    do {                                                                                           \
        st_status status = (call);                                                                 \
        if (status != ST_OK) return status;                                                        \
    } while (0)

static const float CUT_SECONDS = 0.3f; /* frames further apart may look unlike with no cut */

/* Makes the detector's input, where there is a detector, and the small image. */
static void preprocess(st_loop *loop, const st_frame *frame, const st_engines *detector) {
    small_image *small = &loop->small;
    st_image image = frame->image;
    small->width = small->height = 0;
    if (!has_picture(frame)) return;
    st_small_size(image.width, image.height, &small->width, &small->height);
    if (frame->small) {
        memcpy(small->rgb, frame->small, (size_t)3 * small->width * small->height);
        return;
    }
    if (detector) {
        int width = detector->input_width, height = detector->input_height;
        resize_to_rgb(&loop->resizer, &image, detector->input, width, height);
        if (width * height < image.width * image.height)
            image = (st_image){detector->input, width, height, 3 * width, ST_RGB, NULL, 0};
    }
    resize_to_rgb(&loop->resizer, &image, small->rgb, small->width, small->height);
}

/* The caller's camera motion or the measured one, in frame pixels. */
static camera_state find_camera_motion(st_loop *loop, const float *supplied, float *affine) {
    const pyramid *before = &loop->pyramids[loop->current_pyramid];
    pyramid *now = &loop->pyramids[loop->current_pyramid ^= 1];
    if (supplied) {
        now->width = 0;
        memcpy(affine, supplied, 6 * sizeof *affine);
        return CAMERA_KNOWN;
    }
    build_pyramid(now, &loop->small);
    camera_state state = measure_camera_motion(before, now, &loop->small, affine);
    if (state == CAMERA_KNOWN)
        affine[2] *= (float)loop->width / now->width,
            affine[5] *= (float)loop->height / now->height;
    return state;
}

st_status st_begin_frame(st_loop *loop, const st_frame *frame, const st_engines *detector) {
    TRY(check_frame(loop, frame, detector));
    enter_stage(loop, ST_PREPROCESS);
    loop->elapsed = loop->phase == PHASE_IDLE ? 0 : (float)fmin(frame->time - loop->time, 1e6);
    loop->time = frame->time;
    if (frame->image.width) loop->width = frame->image.width, loop->height = frame->image.height;
    if ((loop->ego_known = frame->ego)) loop->ego = *frame->ego;
    loop->frames++;
    loop->result.count = 0;
    loop->shared_velocity[0] = loop->shared_velocity[1] = 0;
    preprocess(loop, frame, detector);

    enter_stage(loop, ST_CAMERA_MOTION);
    float affine[6];
    camera_state camera = find_camera_motion(loop, frame->camera_motion, affine);
    loop->camera_known = camera == CAMERA_KNOWN;
    if (loop->width) record_camera(loop, loop->camera_known ? affine : NULL);
    bool cut =
        camera == CAMERA_CUT && loop->elapsed < CUT_SECONDS && loop->id_source != IDS_CALLERS;
    if (cut || loop->elapsed > MAX_GAP_SECONDS) {
        loop->live = 0, loop->fresh = true;
        memset(loop->motion.witnesses, 0, sizeof loop->motion.witnesses);
    }
    predict_tracks(loop, loop->camera_known ? affine : NULL);
    loop->phase = PHASE_BEGUN;
    enter_stage(loop, ST_DETECT);
    return ST_OK;
}

st_status st_add_detections(st_loop *loop, const st_detections *detections,
                            const st_confidence *confidence) {
    TRY(check_additions(loop, detections));
    if (loop->phase != PHASE_BEGUN) return ST_ERROR_PHASE;
    enter_stage(loop, ST_ASSOCIATE);
    if (!confidence) confidence = &loop->options.confidence;
    if (detections->count) loop->id_source = detections->ids ? IDS_CALLERS : IDS_OURS;
    if (detections->ids) associate_by_id(loop, detections);
    else associate(loop, detections, confidence);
    update_tracks(loop, detections, confidence);
    report_tracks(loop);
    enter_stage(loop, ST_TOKENS);
    /* Evidence is gathered with no prompts too, so that a new sentence is answered at once. */
    if (loop->width) record_history(loop);
    if (loop->small.width) record_colours(loop);
    loop->phase = PHASE_TRACKED;
    return ST_OK;
}

st_status st_read_tokens(st_loop *loop, st_tokens *tokens) {
    if (!loop || !tokens) return ST_ERROR_ARGUMENT;
    if (loop->phase < PHASE_TRACKED) return ST_ERROR_PHASE;
    if (!loop->width) return ST_ERROR_NEEDS_SIZE;
    write_tokens(loop);
    *tokens = (st_tokens){loop->result.count, loop->track_features[0][0], loop->labels[0],
                          loop->frame_features[0]};
    if (loop->phase == PHASE_TRACKED) enter_stage(loop, ST_SCORE);
    return ST_OK;
}

st_status st_finish_frame(st_loop *loop, const float *logits) {
    if (!loop) return ST_ERROR_ARGUMENT;
    if (loop->phase != PHASE_TRACKED) return ST_ERROR_PHASE;
    int pairs = loop->result.count * loop->prompts;
    if (pairs && !logits) return ST_ERROR_ARGUMENT;
    for (int pair = 0; pair < pairs; pair++)
        if (!isfinite(logits[pair])) return ST_ERROR_ENGINE_OUTPUT;
    enter_stage(loop, ST_FINISH);
    smooth_scores(loop, logits);
    loop->phase = PHASE_FINISHED;
    enter_stage(loop, ST_STAGES);
    return ST_OK;
}

st_status st_step(st_loop *loop, const st_engines *engines, const st_frame *frame,
                  const st_detections *detections) {
    if (!loop || (loop->prompts && !(engines && engines->score)) ||
        (!detections && !(engines && engines->detect)))
        return ST_ERROR_ARGUMENT;
    if (detections) {
        TRY(check_additions(loop, detections));
        TRY(st_begin_frame(loop, frame, NULL));
        TRY(st_add_detections(loop, detections, NULL));
    } else {
        st_detections found;
        if (loop->id_source == IDS_CALLERS) return ST_ERROR_MIXED_IDS;
        TRY(st_begin_frame(loop, frame, engines));
        if (engines->detect(engines->context)) return ST_ERROR_ENGINE;
        TRY(st_decode(loop, engines, loop->width, loop->height, &found));
        TRY(st_add_detections(loop, &found, &engines->confidence));
    }
    if (loop->prompts && loop->result.count) {
        st_tokens tokens;
        TRY(st_read_tokens(loop, &tokens));
        if (engines->score(engines->context, &tokens, loop->logits)) return ST_ERROR_ENGINE;
    }
    return st_finish_frame(loop, loop->logits);
}
