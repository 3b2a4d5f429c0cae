"""Teaches `MotionNet` place, motion and relations, from simulated scenes and real tracks."""
