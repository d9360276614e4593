"""Sarcoma habitat maps from ADC, fat fraction and enhancement (Blackledge et al. 2019).

Start with `pipeline`. `series` chooses the stacks, and `following` compares with the prior.
"""

__all__ = ["analysis", "model", "phantom", "pipeline", "report", "selection"]
