"""AdaIN-based knowledge distillation (Oh and Ye 2021)."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import nn

from monai_adaseg.errors import InputError, unknown_name
from monai_adaseg.losses.adversarial import LogisticAdversarialLoss, R1PenaltyLoss
from monai_adaseg.losses.consistency import (
    CycleConsistencyLoss,
    SelfConsistencyLoss,
    StyleDiversityLoss,
    StyleReconstructionLoss,
)
from monai_adaseg.losses.second_order import PenalisedConvolutions
from monai_adaseg.methods.adain_kd_views import HardView, TwoPathTeacher
from monai_adaseg.methods.averaging import WeightAverage
from monai_adaseg.methods.base import AdaptationMethod, Batch, Stage, Update, class_fractions
from monai_adaseg.methods.schedules import constant
from monai_adaseg.methods.source_only import SupervisedLoss
from monai_adaseg.methods.terms import is_stateless
from monai_adaseg.networks import AdaINCodeGenerator, AdaINGenerator, MultiHeadDiscriminator, MultiHeadStyleEncoder

#: The paper's weights. Those of 0 are its ablation (d) and two additions; docs/adain.md defines each term.
PAPER_WEIGHTS = {
    "segmentation": 5.0,
    "mask_style": 1.0,
    "mask_cycle": 0.0,
    "adversarial": 1.0,
    "r1": 1.0,
    "cycle": 2.0,
    "style": 1.0,
    "diversity": 1.0,
    "inter": 10.0,
    "intra": 1.0,
    "keep_mask": 0.0,
    "translated": 0.0,
}

# The heads of the companion networks.
SOURCE, TARGET, MASK, SELF = range(4)
# For each head of the code generator: the pre-built code that it fills, and which half (encoder 0, decoder 1).
_PREBUILT = (("to_source", 1), ("to_target", 1), ("seg_dummy", 1), ("self", 0))
_LATENTS_AVERAGED = 64

_GENERATORS = ("network", "code_generator", "style_encoder")
_SEGMENT = Update("segment", _GENERATORS)
# As in StarGAN v2, a code read from a reference image teaches the generator alone.
_TRANSLATION_GROUPS = {"latent": _GENERATORS, "reference": ("network",), "alternating": _GENERATORS}

type Terms = dict[str, torch.Tensor]


class AdaINDistillation(AdaptationMethod):
    """
    One generator learns to segment the source and to translate between the domains (stage ``joint``). It goes on with
    both while a further code learns to segment the target directly, from the translated path (stage ``distil``).

    The defaults are the paper's. An optional ``source`` stage of segmentation alone comes first.

    Args:
        network: the generator, new or already trained.
        code_generator: with four heads.
        style_encoder: with three heads.
        discriminator: with two heads.
        source_steps, joint_steps, distil_steps: the lengths of the stages.
        weights: replaces some of ``PAPER_WEIGHTS``. A term of weight 0 is not computed.
        supervised_loss: takes logits and the share of each class, both ``(B, C, ...)``.
        target_terms: added in distillation; each maps the student's target logits and the target batch to a scalar.
        codes: one translation update and one discriminator update for each entry, with codes that are ``"latent"``,
            read from a ``"reference"`` image, or ``"alternating"`` between the two from step to step.
        same_domain_share: the chance that a batch is translated to its own domain.
        auxiliary_batch_size: translation and the intra-domain term use only this many images of a batch.
        hard_view: augments whatever is segmented against a mask, while translation sees the plain images.
        teacher: gives the student masks, to learn with ``supervised_loss``, in place of the logits of Eq. 12.
        ema_decay: of the exported weights.
        patience: ends the joint stage after this many validations in a row without a better source Dice.
        source_lr_factor, joint_lr_factor, distil_lr_factor: the stages' learning-rate schedules.
    """

    network: AdaINGenerator
    fixed_latents: torch.Tensor
    planned_progress: torch.Tensor

    def __init__(
        self,
        network: AdaINGenerator,
        code_generator: AdaINCodeGenerator,
        style_encoder: MultiHeadStyleEncoder,
        discriminator: MultiHeadDiscriminator,
        source_steps: int = 0,
        joint_steps: int = 20_000,
        distil_steps: int = 5_000,
        weights: Mapping[str, float] | None = None,
        supervised_loss: SupervisedLoss = F.cross_entropy,
        target_terms: Mapping[str, nn.Module] | None = None,
        codes: Sequence[str] = ("latent", "reference"),
        same_domain_share: float = 0.5,
        auxiliary_batch_size: int | None = None,
        hard_view: HardView | None = None,
        teacher: TwoPathTeacher | None = None,
        ema_decay: float = 0.999,
        patience: int | None = None,
        source_lr_factor: Callable[[float], float] = constant,
        joint_lr_factor: Callable[[float], float] = constant,
        distil_lr_factor: Callable[[float], float] = constant,
    ) -> None:
        _check_networks(network, code_generator, style_encoder, discriminator)
        for name, count in {"auxiliary_batch_size": auxiliary_batch_size, "patience": patience}.items():
            if count is not None and (not isinstance(count, int) or count < 1):
                raise InputError(f"{name} must be a whole number, 1 or more, or null; not {count!r}.")
        if isinstance(same_domain_share, str) or not 0 <= same_domain_share <= 1:
            raise InputError(f"same_domain_share must be from 0 to 1, not {same_domain_share!r}.")
        weights = _complete_weights(weights or {})
        translation = _translation_updates(codes)
        segments = any(weights[name] for name in ("segmentation", "mask_style", "mask_cycle", "translated"))
        stages = [
            Stage("source", source_steps, (Update("segment", ("network",)),), False, source_lr_factor),
            Stage("joint", joint_steps, (*translation, *[_SEGMENT] * segments), True, joint_lr_factor),
            Stage("distil", distil_steps, (*translation, _SEGMENT), True, distil_lr_factor),
        ]
        super().__init__(network, stages)
        if not weights["segmentation"] and (source_steps or distil_steps):
            raise InputError("Without a segmentation weight only the joint stage can run. Give the others 0 steps.")
        self.code_generator = code_generator
        self.style_encoder = style_encoder
        self.discriminator = discriminator
        self.average = WeightAverage(network, ema_decay)
        self.average_codes = WeightAverage(code_generator, ema_decay)
        self.register_buffer("fixed_latents", torch.randn(_LATENTS_AVERAGED, code_generator.latent_dim))
        self.weights = weights
        self.supervised_loss = supervised_loss
        self.target_terms = nn.ModuleDict(target_terms)
        self.same_domain_share = same_domain_share
        self.auxiliary_batch_size = auxiliary_batch_size
        self.hard_view = hard_view
        self.teacher = teacher
        self.patience = patience
        self.best_source_dice, self.stale_validations = -math.inf, 0
        self.adversarial_loss, self.r1_loss = LogisticAdversarialLoss(), R1PenaltyLoss()
        self.style_loss, self.cycle_loss = StyleReconstructionLoss(), CycleConsistencyLoss()
        self.diversity_loss, self.consistency_loss = StyleDiversityLoss(), SelfConsistencyLoss()
        # By domain of origin: this step's translated images and where they went. Later updates of the step reuse them.
        self._translations: dict[int, tuple[torch.Tensor, int]] = {}
        # From plan_step: whether each translation stays in its domain, and the progress where a graph can read it.
        self._planned_stays: list[bool] = []
        self.register_buffer("planned_progress", torch.zeros(()), persistent=False)

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        return {name: list(self.get_submodule(name).parameters()) for name in (*_GENERATORS, "discriminator")}

    def forward(self, batch: Batch, update: str) -> Terms:
        self._start()
        task, _, codes = update.partition("_")
        if task == "segment":
            return self._segmentation_terms(batch)
        images = [batch[domain]["image"][: self.auxiliary_batch_size] for domain in ("source", "target")]
        if task == "discriminate":
            each = [self._discriminator_terms(images[origin], origin) for origin in (SOURCE, TARGET)]
        else:
            latent = codes == "latent" or (codes == "alternating" and self.stage_step % 2 == 0)
            each = [self._translation_terms(images, origin, latent, batch) for origin in (SOURCE, TARGET)]
        return self._weighted({name: (each[SOURCE][name] + each[TARGET][name]) / 2 for name in each[SOURCE]})

    def plan_step(self) -> Hashable | None:
        if self.hard_view or self.teacher or not all(map(is_stateless, self.target_terms.values())):
            return None
        self._start()
        names = [update.name for update in self.stage.updates if update.name.startswith("translate")]
        self._planned_stays = [self._draw_stay() for _ in names for _ in (SOURCE, TARGET)]
        self.planned_progress.fill_(self.progress)
        return *self._planned_stays, self.stage_step % 2 if "translate_alternating" in names else None

    def _draw_stay(self) -> bool:
        return bool(torch.rand(()) < self.same_domain_share)

    def _translation_terms(self, images: Sequence[torch.Tensor], origin: int, latent: bool, batch: Batch) -> Terms:
        """Eq. 5 to 9, for the images of one domain."""
        image = images[origin]
        progress: torch.Tensor | float
        if self._planned_stays:
            stays, progress = self._planned_stays.pop(0), self.planned_progress
        else:
            stays, progress = self._draw_stay(), self.progress
        destination = origin if stays else 1 - origin
        if latent:
            code = self._random_codes(len(image))[:, destination]
        else:
            with torch.no_grad():
                references = self.style_encoder(images[destination])[:, destination]
            code = references[torch.arange(1, len(image) + 1, device=image.device) % len(references)]
        encoding = self.network.encode(image)
        translated = self.network.decode_image(encoding, code)
        self._translations[origin] = translated.detach(), destination
        terms = {"adversarial": self.adversarial_loss(self.discriminator(translated)[:, destination], True)}
        if self.weights["style"]:
            terms["style"] = self.style_loss(self.style_encoder(translated)[:, destination], code)
        if self.weights["diversity"] and self.stage.name == "joint":
            with torch.no_grad():
                other = self.network.decode_image(encoding, self._random_codes(len(image))[:, destination])
            terms["diversity"] = (1 - progress) * self.diversity_loss(translated, other)
        if self.weights["cycle"] or self.weights["keep_mask"]:
            second_encoding = self.network.encode(translated)
        if self.weights["cycle"]:
            restored = self.network.decode_image(second_encoding, self.style_encoder(image)[:, origin])
            terms["cycle"] = self.cycle_loss(restored, image)
        if self.weights["keep_mask"]:
            if origin == SOURCE:
                mask = self._source_masks(batch)[: len(image)]
            else:
                mask = self.exported_network()(image).float().softmax(1)
            terms["keep_mask"] = self._supervised(self.network.decode_mask(second_encoding), mask)
        return terms

    def _discriminator_terms(self, image: torch.Tensor, origin: int) -> Terms:
        """Eq. 6, for the images of one domain and their translations."""
        translated, destination = self._translations[origin]
        image = image.detach().requires_grad_(self.weights["r1"] > 0)
        with PenalisedConvolutions() if image.is_cuda else nullcontext():  # the CPU gains nothing
            verdict = self.discriminator(image)[:, origin]
        fake = self.adversarial_loss(self.discriminator(translated)[:, destination], False)
        terms = {"real": self.adversarial_loss(verdict, True), "fake": fake}
        if self.weights["r1"]:
            terms["r1"] = self.r1_loss(verdict, image)
        return terms

    def _segmentation_terms(self, batch: Batch) -> Terms:
        """Eq. 2 to 4, and in the last stage Eq. 10 to 13."""
        masks = self._source_masks(batch)
        image, mask = self._harden(batch["source"]["image"], masks)
        logits = self.network.decode_mask(self.network.encode(image))
        terms = {"segmentation": self._supervised(logits, mask)}
        if self.stage.name == "source":
            return self._weighted(terms)
        image, logits = image[: self.auxiliary_batch_size], logits[: self.auxiliary_batch_size]
        probabilities = logits.float().softmax(1)
        if self.weights["mask_style"]:
            code = self.style_encoder(probabilities, is_mask=True)[:, MASK]
            terms["mask_style"] = self.style_loss(code, self._random_codes(len(image))[:, MASK])
        if self.weights["mask_cycle"]:
            silhouette = self.network.encode((1 - 2 * probabilities[:, :1]).expand_as(image))
            restored = self.network.decode_image(silhouette, self.style_encoder(image)[:, SOURCE])
            terms["mask_cycle"] = self.cycle_loss(restored, image)
        if self.weights["translated"]:
            translated, mask = self._harden(self._translations[SOURCE][0].float().clamp(-1, 1), masks[: len(image)])
            terms["translated"] = self._supervised(self.network.decode_mask(self.network.encode(translated)), mask)
        if self.stage.name == "joint":
            return self._weighted(terms)
        if self.weights["intra"]:
            terms["intra"] = self.consistency_loss(self._student(image), logits)
        return {**self._weighted(terms), **self._target_terms(batch["target"])}

    def _target_terms(self, target: Mapping[str, torch.Tensor]) -> Terms:
        image, terms = target["image"], {}
        # Bounds describe the plain image, so the other terms never see the hard view.
        logits = self._student(image) if self.target_terms or self.teacher is None else None
        if self.weights["inter"] and self.teacher is None:
            with torch.no_grad():
                code = self._random_codes(len(image))[:, SOURCE]
                translated = self.network.decode_image(self.network.encode(image), code).clamp(-1, 1)
                taught = self.network.decode_mask(self.network.encode(translated))
            terms["inter"] = self.consistency_loss(logits, taught)
        elif self.weights["inter"] and self.teacher is not None:
            image, mask = self._harden(image, self.teacher(self.exported_network(), image))
            terms["inter"] = self._supervised(self._student(image), mask)
        return {**self._weighted(terms), **{name: term(logits, target) for name, term in self.target_terms.items()}}

    def _student(self, image: torch.Tensor) -> torch.Tensor:
        return self.network.decode_mask(self.network.encode(image, self._random_codes(len(image))[:, SELF]))

    def _random_codes(self, count: int) -> torch.Tensor:
        return self.code_generator(self.fixed_latents.new_empty(count, self.code_generator.latent_dim).normal_())

    def _source_masks(self, batch: Batch) -> torch.Tensor:
        return class_fractions(batch["source"]["label"], self.network.out_channels)

    def _harden(self, image: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return (image, mask) if self.hard_view is None else self.hard_view(image, mask)

    def _supervised(self, logits: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.supervised_loss(logits.float().contiguous(), mask.contiguous())

    def _weighted(self, terms: Terms) -> Terms:
        return {name: self.weights.get(name, 1.0) * term for name, term in terms.items()}

    @torch.no_grad()
    def _start(self) -> None:
        """Waits for the first use, since trained weights may be loaded into the generator after construction."""
        if self.average.updates:
            return
        # A trained generator understands its own codes only, so the new code generator starts around them.
        known = torch.stack([self.network.prebuilt_code(name)[half] for name, half in _PREBUILT])
        offsets = known - self._mean_codes(self.code_generator)
        self.code_generator.shift(offsets * known.any(1, keepdim=True))
        self._update_averages()

    def _update_averages(self) -> None:
        self.average.update(self.network)
        self.average_codes.update(self.code_generator)

    def _mean_codes(self, code_generator: AdaINCodeGenerator) -> torch.Tensor:
        with torch.autocast(self.fixed_latents.device.type, enabled=False):
            return code_generator(self.fixed_latents).mean(0)

    def advance(self) -> None:
        self._update_averages()
        self._translations, self._planned_stays = {}, []
        super().advance()

    @torch.no_grad()
    def exported_network(self) -> AdaINGenerator:
        """The averaged generator with each head's mean code. It segments with ``self`` once that has been trained."""
        self._start()
        generator = self.average.module
        for (name, half), code in zip(_PREBUILT, self._mean_codes(self.average_codes.module), strict=True):
            generator.prebuilt_code(name)[half] = code
        generator.select_code("self" if self.stage.name == "distil" and self.progress > 0 else "seg")
        return generator

    def observe_validation(self, source_dice: float) -> None:
        if self.patience is None or self.finished or self.stage.name != "joint" or self.stage_step == 0:
            return
        self.stale_validations = 0 if source_dice > self.best_source_dice else self.stale_validations + 1
        self.best_source_dice = max(self.best_source_dice, source_dice)
        if self.stale_validations >= self.patience:
            self.end_stage()

    def get_extra_state(self) -> dict[str, float]:
        stopping = {"best_source_dice": self.best_source_dice, "stale_validations": self.stale_validations}
        return {**super().get_extra_state(), **stopping}

    def set_extra_state(self, state: Mapping[str, float]) -> None:
        super().set_extra_state(state)
        self.best_source_dice, self.stale_validations = state["best_source_dice"], int(state["stale_validations"])


def _complete_weights(weights: Mapping[str, float]) -> dict[str, float]:
    for name, weight in weights.items():
        if name not in PAPER_WEIGHTS:
            raise unknown_name("loss weight", name, PAPER_WEIGHTS)
        if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
            raise InputError(f"The weight of {name} must be a number, 0 or more, not {weight!r}.")
    return {**PAPER_WEIGHTS, **weights}


def _translation_updates(codes: Sequence[str]) -> list[Update]:
    if isinstance(codes, str) or not codes:
        raise InputError(f"codes must be a list, such as [latent, reference], not {codes!r}.")
    updates = []
    for kind in codes:
        if kind not in _TRANSLATION_GROUPS:
            raise unknown_name("kind of code", kind, _TRANSLATION_GROUPS)
        updates.append(Update(f"translate_{kind}", _TRANSLATION_GROUPS[kind]))
        updates.append(Update(f"discriminate_{kind}", ("discriminator",)))
    return updates


def _check_networks(
    network: nn.Module,
    code_generator: AdaINCodeGenerator,
    style_encoder: MultiHeadStyleEncoder,
    discriminator: MultiHeadDiscriminator,
) -> None:
    if not isinstance(network, AdaINGenerator):
        raise InputError(f"AdaIN distillation trains an AdaINGenerator, not {type(network).__name__}.")
    heads = code_generator.num_domains, style_encoder.num_domains, discriminator.num_domains
    if heads != (4, 3, 2):
        raise InputError(f"The code generator, style encoder and discriminator need 4, 3 and 2 heads, not {heads}.")
    if not network.style_dim == code_generator.style_dim == style_encoder.style_dim:
        raise InputError("The generator, the code generator and the style encoder need the same style_dim.")
