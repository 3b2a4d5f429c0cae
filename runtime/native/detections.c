/* Detections on their way in: checking a caller's, and decoding a detector's raw output. */
#include "internal.h"

static const float MAX_COORDINATE = 1e6f;
/* Boxes of two classes are one object only from here up: a van as a car and as a truck, but not a
 * rider and the bicycle. */
static const float RELABELLED_OVERLAP = 0.8f;

static uint32_t id_slot(const id_table *table, int64_t id) {
    uint32_t slot = (uint32_t)((uint64_t)id * 0x9E3779B97F4A7C15u >> 40) & table->mask;
    while (table->entries[slot] >= 0 && table->ids[table->entries[slot]] != id)
        slot = (slot + 1) & table->mask;
    return slot;
}

int index_ids(id_table *table, const st_detections *detections) {
    uint32_t size = 2;
    while (size < 2 * (uint32_t)detections->count) size *= 2;
    table->ids = detections->ids;
    table->mask = size - 1;
    memset(table->entries, -1, size * sizeof *table->entries);
    for (int index = 0; index < detections->count; index++) {
        int16_t *entry = &table->entries[id_slot(table, detections->ids[index])];
        if (*entry >= 0) return index;
        *entry = (int16_t)index;
    }
    return -1;
}

int find_id(const id_table *table, int64_t id) { return table->entries[id_slot(table, id)]; }

st_status st_check_detections(const st_detections *detections, int32_t *faulty) {
    if (!detections || !faulty) return ST_ERROR_ARGUMENT;
    *faulty = -1;
    if (detections->count < 0 || detections->count > ST_MAX_DETECTIONS)
        return ST_ERROR_DETECTION_COUNT;
    if (detections->count && !(detections->boxes && detections->confidences))
        return ST_ERROR_ARGUMENT;
    for (int index = 0; index < detections->count; index++) {
        const float *box = detections->boxes + 4 * index;
        float confidence = detections->confidences[index];
        /* Written so that NaN fails. */
        bool ordered = -MAX_COORDINATE <= box[0] && box[0] <= box[2] && box[2] <= MAX_COORDINATE &&
                       -MAX_COORDINATE <= box[1] && box[1] <= box[3] && box[3] <= MAX_COORDINATE;
        if (ordered && confidence >= 0 && confidence <= 1) continue;
        *faulty = index;
        return ordered ? ST_ERROR_CONFIDENCE : ST_ERROR_BOX;
    }
    id_table table;
    if (detections->ids && (*faulty = index_ids(&table, detections)) >= 0)
        return ST_ERROR_DUPLICATE_ID;
    return ST_OK;
}

static int likeliest_class(const float *logits, int classes) {
    int best = 0;
    for (int label = 1; label < classes; label++)
        if (logits[label] > logits[best]) best = label;
    return best;
}

/* 1 - P(no object), so that a van that is half car and half truck still counts as seen. */
static float objectness(const float *logits, int classes) {
    float peak = logits[likeliest_class(logits, classes + 1)], objects = 0;
    for (int label = 0; label < classes; label++) objects += expf(logits[label] - peak);
    return objects / (objects + expf(logits[classes] - peak));
}

st_status decode_boxes(decoder *scratch, const st_engines *detector, int width, int height,
                       st_detections *detections) {
    int candidates = 0, count = 0, stride = detector->classes + 1;
    for (int query = 0; query < detector->queries; query++) {
        const float *raw = detector->boxes + 4 * query;
        float confidence = objectness(detector->logits + (size_t)query * stride, detector->classes);
        if (!isfinite(confidence + raw[0] + raw[1] + raw[2] + raw[3]))
            return ST_ERROR_ENGINE_OUTPUT;
        if (confidence >= detector->confidence.low)
            scratch->ranked[candidates++] = (keyed){-confidence, query};
    }
    sort_keyed(scratch->ranked, candidates);
    for (int rank = 0; rank < candidates; rank++) {
        int query = scratch->ranked[rank].index;
        const float *raw = detector->boxes + 4 * query;
        float *box = scratch->boxes[count];
        for (int axis = 0; axis < 2; axis++) {
            float side = (float)(axis ? height : width);
            box[axis] = clamp(raw[axis] - raw[axis + 2] / 2, 0, 1) * side;
            box[axis + 2] = clamp(raw[axis] + raw[axis + 2] / 2, 0, 1) * side;
        }
        int best = likeliest_class(detector->logits + (size_t)query * stride, detector->classes);
        int32_t label = detector->labels ? detector->labels[best] : best;
        bool wanted = box[0] < box[2] && box[1] < box[3];
        for (int kept = 0; wanted && kept < count; kept++) {
            float least = scratch->labels[kept] == label ? 0 : RELABELLED_OVERLAP;
            wanted =
                box_iou(box, scratch->boxes[kept]) < greater(detector->duplicate_overlap, least);
        }
        if (!wanted) continue;
        scratch->confidences[count] = -scratch->ranked[rank].key;
        scratch->labels[count++] = label;
    }
    *detections =
        (st_detections){count, scratch->boxes[0], scratch->confidences, scratch->labels, NULL};
    return ST_OK;
}
