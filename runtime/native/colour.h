/* What the loop remembers of colours. Both structs start as zeros. */
#ifndef SAYTRACK_COLOUR_H
#define SAYTRACK_COLOUR_H

enum { COLOUR_BANDS = 5, GREYS = 7, HUES = 8 };

enum { /* of one band of a box, from the top down; models/colour.py repeats the two counts */
       BAND_GREYS,
       BAND_HUES = BAND_GREYS + GREYS,
       BAND_SKIN = BAND_HUES + HUES,
       BAND_SHARES, /* the features above add up to 1 */
       BAND_HUE_LIGHTNESS = BAND_SHARES,
       BAND_HUE_SATURATION,
       BAND_WARMTH, /* of the pixels that count as grey */
       BAND_GREENNESS,
       BAND_DISTINCT, /* from what lies beside the box */
       BAND_VISIBLE,
       BAND_FEATURES
};

enum { /* of the whole frame */
       SCENE_LIGHTNESS,
       SCENE_BLACK_LEVEL,
       SCENE_SHADOWS,
       SCENE_HIGHLIGHTS,
       SCENE_SATURATION,
       SCENE_WARMTH,
       SCENE_GREENNESS,
       SCENE_FEATURES
};

enum { /* of a box and what surrounds it */
       VIEW_SHAPE = SCENE_FEATURES,
       VIEW_SIZE,
       VIEW_CUT_BELOW,
       VIEW_CUT_ELSEWHERE,
       VIEW_BESIDE,
       VIEW_GROUND_DARKEST,
       VIEW_GROUND_BRIGHTEST,
       VIEW_FEATURES
};

/* Means over time. */
typedef struct {
    float weight; /* above 0 once the track has been seen in an image */
    float view[VIEW_FEATURES];
    float band_weights[COLOUR_BANDS], bands[COLOUR_BANDS][BAND_FEATURES];
} track_colour;

typedef struct {
    float features[SCENE_FEATURES];
} scene_colour;

void record_colours(st_loop *loop);
void write_colour(const track_colour *colour, float (*rows)[ST_FEATURES]); /* they hold zeros */

#endif
