"""MEX attention: equations 3 to 6 of Tran et al., "MEX: Memory-efficient Approach to RMOT".

N tracks, S sentences, F frame tokens, T track tokens, L words, H heads, D width.
A mask holds 1 for a token and 0 for padding, and keeps at least one token in every row.
"""

from torch import Tensor, einsum, nn

MASKED = -1e4  # far below any score, and finite in FP16


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """[..., D] -> [..., H, D / H]"""
    return tokens.reshape(*tokens.shape[:-1], heads, -1)


def attend(scores: Tensor, mask: Tensor) -> Tensor:
    return (scores + (1 - mask) * MASKED).softmax(-1)


def mex_attention(
    frame_queries: Tensor,  # [F, D]; or [N, F, D], when the tracks come from different frames
    frame_mask: Tensor,  # [F] or [N, F]
    track_keys: Tensor,  # [N, T, D]
    track_values: Tensor,  # [N, T, D]
    track_queries: Tensor,  # [N, T, D]
    track_mask: Tensor,  # [N, T]
    word_keys: Tensor,  # [S, L, D]
    word_values: Tensor,  # [S, L, D]
    word_mask: Tensor,  # [S, L]
    heads: int,
) -> Tensor:
    """The equations as printed, then the mean over frame tokens: [N, S, D].

    This is the plain reference for `MexFusion` and for the CUDA kernel.
    """
    frame_queries = frame_queries.expand(len(track_keys), -1, -1)
    frame_mask = frame_mask.expand(len(track_keys), -1)
    q1, k1, v1, q2, k2, v2 = (
        split_heads(tokens, heads)
        for tokens in (
            frame_queries,
            track_keys,
            track_values,
            track_queries,
            word_keys,
            word_values,
        )
    )
    scale = q1.shape[-1] ** -0.5
    frame_track = attend(
        einsum("nfhd,nthd->nhft", q1, k1) * scale, track_mask[:, None, None]
    )  # (3)
    track_word = attend(einsum("nthd,slhd->nshtl", q2, k2) * scale, word_mask[:, None, None])  # (4)
    frame_word = einsum("nhft,nshtl->nshfl", frame_track, track_word)  # (5)
    from_track = einsum("nhft,nthd->nfhd", frame_track, v1)
    from_words = einsum("nshfl,slhd->nsfhd", frame_word, v2)
    fused = (from_track[:, None] + from_words).flatten(-2)  # (6)
    return einsum("nsfd,nf->nsd", fused, frame_mask / frame_mask.sum(-1, keepdim=True))


class MexFusion(nn.Module):
    """`mex_attention` with the pooling moved first, for training and the CPU's ONNX graph.

    Equations 5 and 6 are linear in the attention of equation 3, so its mean over frame tokens can
    stand in for it. That leaves one weight per track token, whatever the sentence.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(
        self,
        frame_queries: Tensor,
        frame_mask: Tensor,
        track_keys: Tensor,
        track_values: Tensor,
        track_queries: Tensor,
        track_mask: Tensor,
        word_keys: Tensor,
        word_values: Tensor,
        word_mask: Tensor,
    ) -> Tensor:
        tracks, tokens, width = track_keys.shape
        sentences, words, _ = word_keys.shape
        q1, k1, v1, q2, k2, v2 = (  # each [..., H, tokens, D / H]
            split_heads(each, self.heads).transpose(-2, -3)
            for each in (
                frame_queries,
                track_keys,
                track_values,
                track_queries,
                word_keys,
                word_values,
            )
        )
        scale = (int(width) // self.heads) ** -0.5
        frame_track = attend(q1 @ k1.transpose(-1, -2) * scale, track_mask[:, None, None])
        pooling = (frame_mask / frame_mask.sum(-1, keepdim=True))[..., None, None, :]
        token_weights = pooling @ frame_track  # [N, H, 1, T]
        from_track = (token_weights @ v1).reshape(tracks, 1, width)

        # One large product per head serves every pair of track and sentence.
        queries = (q2 * scale).permute(1, 3, 0, 2).reshape(self.heads, -1, tracks * tokens)
        keys = k2.transpose(0, 1).reshape(self.heads, sentences * words, -1)
        scores = (keys @ queries).reshape(self.heads, sentences, words, tracks * tokens)
        track_word = (scores + ((1 - word_mask) * MASKED)[:, :, None]).softmax(2)
        weights = token_weights.transpose(0, 1).reshape(self.heads, 1, 1, tracks * tokens)
        word_weights = (track_word * weights).reshape(self.heads, sentences, words, tracks, tokens)
        from_words = word_weights.sum(-1).transpose(2, 3) @ v2.transpose(0, 1)  # [H, S, N, D / H]
        fused: Tensor = from_track + from_words.permute(2, 1, 0, 3).reshape(
            tracks, sentences, width
        )
        return fused
