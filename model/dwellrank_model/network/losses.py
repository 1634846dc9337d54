"""What training minimises."""

import torch
from torch import Tensor, nn

from dwellrank_model.network.encoders import NEVER, unit
from dwellrank_model.network.towers import Batch, Output
from dwellrank_model.settings import Settings


def losses(output: Output, batch: Batch, bias: Tensor, settings: Settings) -> dict[str, Tensor]:
    """The weighted terms, each summed over a page's impressions and averaged over pages."""
    shown, clicked = batch["shown"], batch["clicked"] & batch["shown"]
    logits = output.click + bias
    log_click = nn.functional.logsigmoid(logits)
    # ESMM: purchase given a click is learned through its product with the click, over all impressions.
    log_purchase = (log_click + nn.functional.logsigmoid(output.conversion)).clamp(max=-1e-6)
    purchase = torch.where(batch["purchased"], log_purchase, torch.log(-torch.expm1(log_purchase)))
    # Normalising probabilities, not logits, lets the listwise term agree with the calibrated ones.
    share_of_page = torch.where(shown, log_click, NEVER).log_softmax(-1)
    terms = {
        "click": -torch.where(clicked, log_click, log_click - logits),
        "purchase": -purchase * batch["settled"],
        "listwise": -share_of_page * clicked * settings.listwise_weight,
        "auxiliary": auxiliary(output, batch, settings.margin) * settings.auxiliary_weight,
    }
    return {name: (term * shown).sum() / len(shown) for name, term in terms.items()}


def auxiliary(output: Output, batch: Batch, margin: float) -> Tensor:
    """For each candidate: a clicked one belongs nearer to what was liked than to what was passed over."""
    liked = [name for name in ("short_term", "click") if name in output.towers]
    if not liked or "exposure" not in output.towers:
        return torch.zeros_like(output.click)
    positive = torch.stack([output.towers[name].pooled for name in liked]).sum(0)
    negative = output.towers["exposure"].pooled
    d1, d2 = (1 - (unit(output.candidates) * unit(x)).sum(-1) for x in (positive, negative))
    hinge = torch.where(batch["clicked"], d1 + margin - d2, d2 + margin - d1).relu()
    has_liked = torch.cat([batch[f"{name}_rows"] for name in liked], 1).any(1)
    return hinge * (has_liked & batch["exposure_rows"].any(1))[:, None]
