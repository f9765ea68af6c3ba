"""A study's figures.

`layout` assigns cells to panels, series and positions, `data` computes the plotted values, and a
subclass of `plot.Plot` draws them. `render` does all three for each declared figure, or for each
that `automatic` selects.
"""
