"""Inference on audio: window predictions, vessel detections and transits.

`pipeline` assembles the stages. Keras is imported only if a model has no cached executable.
"""
