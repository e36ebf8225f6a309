"""Rank videos of one scene with a judge.

>>> ranking = Scorer().rank("a.mp4", "b.mp4")
>>> ranking.preference, ranking.win_rate
"""

from reindrive.scoring.scorer import Ranking, Scorer, ScorerConfig

__all__ = ["Ranking", "Scorer", "ScorerConfig"]
