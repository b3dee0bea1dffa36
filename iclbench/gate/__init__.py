"""The release gate: did a candidate get worse than a baseline?"""
