"""Siamese networks for one-shot image recognition (Koch, Zemel and Salakhutdinov, 2015)."""
