"""What the site and the slideshows share, so that a lesson works on a page with no kernel.

`maths.py` sets formulas. `frames.py` draws a figure at every setting of its sliders, and
`sliders.py` writes the controls that choose among those frames.
"""
