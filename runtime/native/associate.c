/* Which detection continues which track. Confident detections choose first, among all tracks; weak
 * ones may then continue a track that was seen a moment ago. */
#include "internal.h"

static const float RECENT_SECONDS = 0.25f;
static const float RELABEL_IOU =
    0.5f; /* a car may turn into a truck in place, but not jump to a person */
static const float TENTATIVE_PENALTY = 0.15f;
enum { CAMERA_WITNESSES = 3 };

static void widen(const float *box, const float *margin, float *wide) {
    for (int axis = 0; axis < 2; axis++)
        wide[axis] = box[axis] - margin[axis], wide[axis + 2] = box[axis + 2] + margin[axis];
}

/* Links a track to the detections that it could be; `order` lists the `count` candidates by centre
 * x. Both boxes are widened by the prediction's uncertainty. Their overlap is discounted by unequal
 * height, which is the steadiest sign of distance. */
static void link_track(st_loop *loop, int column, const st_detections *detections, int count,
                       float least) {
    const st_options *options = &loop->options;
    const track *subject = loop->tracks[column];
    const float *value = subject->filter.value;
    float margin[2], gate[4], wide[4];
    for (int axis = 0; axis < 2; axis++)
        margin[axis] = lesser(options->gate_margin * sqrtf(subject->filter.value_variance[axis]),
                              value[axis + WIDTH]);
    kalman_box(&subject->filter, gate);
    widen(gate, margin, gate);
    float unseen = greater((float)(loop->time - subject->seen) - loop->elapsed, 0);
    float penalty =
        options->lost_penalty * sqrtf(unseen) + (subject->confirmed ? 0 : TENTATIVE_PENALTY);

    /* No box whose centre is further away can overlap by `least`, whatever its size. */
    float reach = (gate[2] - gate[0]) * greater(1 / least - 1, 1) / 2;
    const keyed *order = loop->order;
    int at = 0;
    for (int span = count; span > 0; span /= 2)
        while (at + span <= count && order[at + span - 1].key < value[CENTRE_X] - reach) at += span;
    for (; at < count && order[at].key <= value[CENTRE_X] + reach; at++) {
        int row = order[at].index;
        const float *box = detections->boxes + 4 * row;
        if (box[3] + margin[1] <= gate[1] || box[1] - margin[1] >= gate[3]) continue;
        widen(box, margin, wide);
        float overlap = box_iou(gate, wide), height = box[3] - box[1];
        if (detections->labels[row] != subject->label && overlap < RELABEL_IOU) continue;
        float gain =
            overlap * lesser(height, value[HEIGHT]) / greater(height, value[HEIGHT]) - least;
        if (gain > 0) add_edge(&loop->assignment, row, column, gain / (1 + penalty));
    }
}

/* Matches the free detections with confidences in [low, high) to the free tracks. */
static void match(st_loop *loop, const st_detections *detections, float low, float high,
                  bool weak) {
    assignment *problem = &loop->assignment;
    int count = 0;
    for (int row = 0; row < detections->count; row++) {
        const float *box = detections->boxes + 4 * row;
        float confidence = detections->confidences[row];
        problem->edge_count[row] = 0;
        if (!loop->track_of[row] && confidence >= low && confidence < high)
            loop->order[count++] = (keyed){(box[0] + box[2]) / 2, row};
    }
    if (!count) return;
    sort_keyed(loop->order, count);
    float least = weak ? loop->options.second_overlap : loop->options.first_overlap;
    for (int column = 0; column < loop->live; column++) {
        const track *subject = loop->tracks[column];
        bool recent = loop->time - subject->seen <= loop->elapsed + RECENT_SECONDS;
        if (subject->detection_index < 0 && (!weak || (subject->confirmed && recent)))
            link_track(loop, column, detections, count, least);
    }
    assign(problem, detections->count, loop->live);
    for (int row = 0; row < detections->count; row++) {
        if (problem->column_of[row] < 0) continue;
        loop->track_of[row] = loop->tracks[problem->column_of[row]];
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
    if (loop->elapsed > 1e-6f)
        loop->shared_velocity[0] = x / loop->elapsed, loop->shared_velocity[1] = y / loop->elapsed;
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
