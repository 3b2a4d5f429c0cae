/* Which detection continues which track. Confident detections choose first, among all tracks; weak
 * ones may then continue a track that was seen a moment ago. */
#include "internal.h"

static const float RECENT_SECONDS = 0.25f;
static const float RELABEL_IOU =
    0.5f; /* a car may turn into a truck in place, but not jump to a person */
static const float TENTATIVE_PENALTY = 0.15f;
enum { CAMERA_WITNESSES = 3 };

static float margin(const track *subject, int axis, const st_options *options) {
    const kalman *filter = &subject->filter;
    return lesser(options->gate_margin * sqrtf(filter->value_variance[axis]),
                  filter->value[axis + WIDTH]);
}

static void widen(const float *box, float x, float y, float *wide) {
    wide[0] = box[0] - x, wide[1] = box[1] - y, wide[2] = box[2] + x, wide[3] = box[3] + y;
}

/* Overlap once both boxes are widened by the prediction's uncertainty, discounted by unequal
 * height, which is the steadiest sign of distance. `gate` is the track's widened box. */
static float similarity(const track *subject, const float *gate, const float *box, int32_t label) {
    const float *size = subject->filter.value + WIDTH;
    float wide[4], height = box[3] - box[1];
    widen(box, (gate[2] - gate[0] - size[0]) / 2, (gate[3] - gate[1] - size[1]) / 2, wide);
    float overlap = box_iou(gate, wide);
    if (label != subject->label && overlap < RELABEL_IOU) return 0;
    return overlap * lesser(height, size[1]) / greater(height, size[1]);
}

/* Matches the free detections with confidences in [low, high) to the free tracks. */
static void match(st_loop *loop, const st_detections *detections, float low, float high,
                  bool weak) {
    const st_options *options = &loop->options;
    assignment *problem = &loop->assignment;
    keyed *order = loop->order; /* candidate tracks, by the left edge of their reach */
    int columns = 0;
    float widest = 0;
    for (int index = 0; index < loop->live; index++) {
        const track *subject = loop->tracks[index];
        if (subject->detection_index >= 0) continue;
        bool recent = loop->time - subject->seen <= loop->elapsed + RECENT_SECONDS;
        if (weak && !(subject->confirmed && recent)) continue;
        float *gate = loop->predicted[index], x = margin(subject, CENTRE_X, options);
        kalman_box(&subject->filter, gate);
        widen(gate, x, margin(subject, CENTRE_Y, options), gate);
        order[columns++] = (keyed){gate[0] - x, index};
        widest = greater(widest, gate[2] - gate[0] + 2 * x);
    }
    sort_keyed(order, columns);

    for (int row = 0; row < detections->count; row++) {
        const float *box = detections->boxes + 4 * row;
        float confidence = detections->confidences[row];
        problem->edge_count[row] = 0;
        if (loop->track_of[row] || confidence < low || confidence >= high) continue;
        int column = 0;
        for (int span = columns; span > 0; span /= 2)
            while (column + span <= columns && order[column + span - 1].key < box[0] - widest)
                column += span;
        for (; column < columns && order[column].key < box[2]; column++) {
            int index = order[column].index;
            const track *subject = loop->tracks[index];
            float score = similarity(subject, loop->predicted[index], box, detections->labels[row]);
            float gain = score - (weak ? options->second_overlap : options->first_overlap);
            if (gain <= 0) continue;
            float unseen = (float)(loop->time - subject->seen) - loop->elapsed;
            gain /= 1 + options->lost_penalty * sqrtf(greater(unseen, 0)) +
                    (subject->confirmed ? 0 : TENTATIVE_PENALTY);
            add_edge(problem, row, column, gain);
        }
    }
    assign(problem, detections->count, columns);
    for (int row = 0; row < detections->count; row++) {
        if (problem->column_of[row] < 0) continue;
        loop->track_of[row] = loop->tracks[order[problem->column_of[row]].index];
        loop->track_of[row]->detection_index = row;
    }
}

/* With no image to measure, a jolt of the camera shows as an error that all matches share.
 * Moves every track by it, and says whether that was enough to change the matching. */
static bool follow_shared_error(st_loop *loop, const st_detections *detections) {
    int count = 0;
    float narrowest = INFINITY;
    for (int row = 0; row < detections->count; row++) {
        const track *subject = loop->track_of[row];
        const float *box = detections->boxes + 4 * row;
        if (!subject || !subject->confirmed) continue;
        loop->order[count].key = (box[0] + box[2]) / 2 - subject->filter.value[CENTRE_X];
        loop->second_order[count++].key = (box[1] + box[3]) / 2 - subject->filter.value[CENTRE_Y];
        narrowest = lesser(narrowest, box[2] - box[0]);
    }
    if (count < CAMERA_WITNESSES) return false;
    float gain = loop->options.camera_gain * count / (count + CAMERA_WITNESSES);
    float x = gain * median(loop->order, count), y = gain * median(loop->second_order, count);
    for (int index = 0; index < loop->live; index++)
        kalman_warp(&loop->tracks[index]->filter, (float[]){1, 0, x, 0, 1, y});
    return fabsf(x) + fabsf(y) > 0.05f * narrowest;
}

static void clear_matches(st_loop *loop, int detections) {
    for (int row = 0; row < detections; row++) loop->track_of[row] = NULL;
    for (int index = 0; index < loop->live; index++) loop->tracks[index]->detection_index = -1;
}

void associate(st_loop *loop, const st_detections *detections, const st_confidence *confidence) {
    clear_matches(loop, detections->count);
    match(loop, detections, confidence->high, INFINITY, false);
    if (!loop->camera_known && follow_shared_error(loop, detections)) {
        clear_matches(loop, detections->count);
        match(loop, detections, confidence->high, INFINITY, false);
    }
    match(loop, detections, confidence->low, confidence->high, true);
}

void associate_by_id(st_loop *loop, const st_detections *detections) {
    id_table table;
    index_ids(&table, detections);
    clear_matches(loop, detections->count);
    for (int index = 0; index < loop->live; index++) {
        track *subject = loop->tracks[index];
        subject->detection_index = find_id(&table, subject->id);
        if (subject->detection_index >= 0) loop->track_of[subject->detection_index] = subject;
    }
}
