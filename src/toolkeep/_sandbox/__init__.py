"""Confinement alone: a `SandboxSpec` in, a `Process` out."""
