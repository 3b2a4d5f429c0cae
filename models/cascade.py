"""iKUN's cascade attention (Du et al.), the baseline in figure 3(a) of the MEX paper.

A track attends to the frame, the result attends to the words, and the two are multiplied.
Dimension letters are those of `mex.py`.
"""

from typing import NamedTuple

from torch import Tensor, nn

from saytrack.models.mex import attend, split_heads


class CascadeView(NamedTuple):
    track_tokens: Tensor  # [N, T, D], after they have attended to the frame
    track_queries: Tensor  # [N, T, D]


def attention(
    queries: Tensor, keys: Tensor, values: Tensor, heads: int, mask: Tensor | None = None
) -> Tensor:
    """Equation 2, on [..., tokens, D]. The leading axes broadcast."""
    q, k, v = (split_heads(each, heads).transpose(-2, -3) for each in (queries, keys, values))
    scores = q @ k.transpose(-1, -2) * int(q.shape[-1]) ** -0.5
    weights = scores.softmax(-1) if mask is None else attend(scores, mask[..., None, None, :])
    return (weights @ v).transpose(-2, -3).flatten(-2)


class FrameAttention(nn.Module):
    """The first stage, which no sentence changes: [F, D] or [N, F, D], and [N, T, D]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output, self.word_query = (
            nn.Linear(width, width) for _ in range(5)
        )

    def forward(self, frame: Tensor, tracks: Tensor) -> CascadeView:
        seen = attention(self.query(tracks), self.key(frame), self.value(frame), self.heads)
        tokens = tracks + self.output(seen)
        return CascadeView(tokens, self.word_query(tokens))


class CascadeFusion(nn.Module):
    """The second stage, then the mean over track tokens: [N, S, D].

    The product is not linear, so unlike MEX it cannot pool first, and holds [N, S, T, D].
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.output = nn.Linear(width, width)

    def forward(
        self,
        track_tokens: Tensor,
        track_queries: Tensor,
        word_keys: Tensor,
        word_values: Tensor,
        word_mask: Tensor,
    ) -> Tensor:
        tracks, tokens, width = track_queries.shape
        queries = track_queries.reshape(1, tracks * tokens, width)
        heard = self.output(attention(queries, word_keys, word_values, self.heads, word_mask))
        fused: Tensor = (track_tokens * heard.reshape(-1, tracks, tokens, width)).mean(2)
        return fused.transpose(0, 1)
