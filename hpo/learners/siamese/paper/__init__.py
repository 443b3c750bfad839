"""Reproducing Koch, Zemel and Salakhutdinov (2015): its tables, and what fills them."""
