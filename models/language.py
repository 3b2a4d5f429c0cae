"""The frozen language model, as the head reads it. S sentences, L word pieces, E its width."""

from torch import Tensor, nn, zeros_like
from torch.nn.functional import normalize
from transformers import AutoModel

from saytrack.models.mex import MASKED

# The last layers blur each word into the sentence's topic, so words are read from earlier ones.
WORD_LAYERS = (0, 3)


def masked_mean(tokens: Tensor, mask: Tensor) -> Tensor:
    return (tokens * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True)


class Language(nn.Module):
    """Word pieces and their mask [S, L] -> words [S, L, E], and a unit vector [S, E] of each."""

    def __init__(self, name: str) -> None:
        super().__init__()
        model = AutoModel.from_pretrained(name, attn_implementation="eager")
        self.embeddings = model.embeddings
        self.layers = model.encoder.layer[: max(WORD_LAYERS)]
        self.eval().requires_grad_(False)

    def forward(self, input_ids: Tensor, word_mask: Tensor) -> tuple[Tensor, Tensor]:
        states = [self.embeddings(input_ids, token_type_ids=zeros_like(input_ids))]
        for layer in self.layers:
            states.append(layer(states[-1], (1 - word_mask[:, None, None]) * MASKED))
        words = states[WORD_LAYERS[0]] + states[WORD_LAYERS[1]]
        return words, normalize(masked_mean(states[-1], word_mask), dim=-1)
