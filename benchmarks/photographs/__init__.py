"""Pretrained encoders on public sets of photographs."""
