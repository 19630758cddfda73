"""Make a few real chests into many: diseased, operated on, turned, clipped, and with gas and foam round them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from COVIDSegLogic.imaging.hounsfield import AIR_HU
from COVIDSegLogic.inference.devices import sent
from COVIDSegLogic.model.networks.anatomy import VOXEL_MM

from .chests import CHEST_STEP_MM, TrainingChest
from .random_space import RandomSpace, dilated, looked_up, soft_step, thickened

_LEFT, _RIGHT, _AIRWAY = range(3)


class SourceChest:
    """A training chest on the device, with the landmarks that the simulation needs."""

    def __init__(self, chest: TrainingChest, device: torch.device) -> None:
        stacked = np.concatenate([chest.hu[None] - AIR_HU, chest.shares / 255], dtype=np.float32)
        self.volumes = torch.from_numpy(stacked).to(device)
        self.extent_mm = np.array(chest.hu.shape) * CHEST_STEP_MM
        lungs = np.argwhere(chest.shares[:_AIRWAY].max(axis=0) > 127) * CHEST_STEP_MM - self.extent_mm / 2
        self.has_lungs = bool(len(lungs))
        self.middle_mm = np.percentile(lungs, (1, 99), axis=0).mean(axis=0) if self.has_lungs else np.zeros(3)


class SimulatedScan:
    """`hu` and `shares` are one random view of a chest, which each method then alters."""

    def __init__(self, source: SourceChest, space: RandomSpace) -> None:
        self._space = space
        random = space.random
        centre_mm = source.middle_mm + random.normal(0, (35, 60, 60) if space.happens(0.2) else (35, 15, 15))
        if space.happens(0.2) or space.shape[0] * VOXEL_MM < 120:
            reach_mm = source.extent_mm[0] / 2
            centre_mm[0] = space.between(-reach_mm - 20, reach_mm)
        zoom = np.exp(random.uniform(-0.2, 0.17) + random.normal(0, 0.07, 3))
        turn_degrees = 90 * random.integers(4) + random.normal(0, 20) if space.happens(0.4) else random.normal(0, 7)
        places = space.places_mm(centre_mm, zoom, turn_degrees, space.between(0, 9))
        self._removed = int(random.integers(2)) if space.happens(0.14) else None
        if self._removed is not None and space.happens(0.3):
            self._draw_mediastinum_over(places, source, self._removed)
        image, *shares = looked_up(source.volumes, CHEST_STEP_MM, places, extend=True)
        self.hu, self.shares = image + AIR_HU, torch.stack(shares)
        self._up, self._back, self._left = places - sent(source.middle_mm, space.device).view(3, 1, 1, 1)

    @property
    def _lungs(self) -> Tensor:
        return (self.shares[_LEFT] + self.shares[_RIGHT]).clamp(max=1)

    def altered(self) -> tuple[Tensor, Tensor]:
        space = self._space
        for chance, alter in (
            (0.07, self._replace_by_a_head),
            (0.7, self._add_bowel_gas),
            (0.35, self._add_stomach_gas),
            (0.4, self._add_haze),
            (0.45, self._add_opacities),
            (0.15, self._add_opacities),
            (0.12, self._add_effusion),
            (0.12 * (self._removed is None), self._whiten_a_lung),
            (self._removed is not None, self._remove_a_lung),
            (0.3, self._add_limbs),
            (0.5, self._add_foam),
            (0.3, self._clip_to_a_circle),
        ):
            if space.happens(chance):
                alter()
        self._change_scanner()
        if space.happens(0.15):
            # Mirrored, as in situs inversus. The sides then follow from the spine and the head, not the heart.
            return self.hu.flip(-1), torch.stack([self.shares[part] for part in (_RIGHT, _LEFT, _AIRWAY)]).flip(-1)
        return self.hu, self.shares

    def _fill(self, share: Tensor, hu: Tensor | float) -> None:
        self.hu = self.hu + share * (hu - self.hu)

    def _solidify(self, share: Tensor, hu: Tensor | float) -> None:
        """Replace the air in this share of the lung. A voxel on the pleura keeps its part of the chest wall."""
        air = torch.minimum(self.hu / AIR_HU, 1.2 * dilated(self._lungs)).clamp(0, 1)
        self._fill(share * soft_step(air - 0.06, 0.1), hu)

    def _ellipsoid_mm(self, centre_mm: Sequence[float], radii_mm: Sequence[float]) -> Tensor:
        """Roughly how far inside it each voxel lies."""
        axes = zip((self._up, self._back, self._left), centre_mm, radii_mm, strict=True)
        squares = torch.stack([((axis - float(at)) / float(radius)).square() for axis, at, radius in axes])
        return (1 - squares.sum(dim=0).sqrt()) * float(min(radii_mm))

    def _draw_mediastinum_over(self, places: Tensor, source: SourceChest, side: int) -> None:
        """After a pneumonectomy the heart and the other lung move into the empty side, and its diaphragm rises."""
        space, towards = self._space, 1 if side == _LEFT else -1
        up, back, left = places - sent(source.middle_mm, space.device).view(3, 1, 1, 1)
        off_the_spine = soft_step(35 - back, 50) * torch.exp(-((up / 130).square()))
        places[2] -= towards * space.between(10, 40) * off_the_spine * torch.exp(-((left - 15 * towards) / 70).square())
        places[0] -= space.between(0, 40) * torch.exp(
            -((left - 80 * towards) / 60).square() - ((up + 60) / 90).square()
        )

    def _replace_by_a_head(self) -> None:
        """Or by any round thing with a shell, such as a test object, which may be hollow."""
        space = self._space
        radii_mm = space.random.uniform((70, 70, 55), (160, 130, 130))
        depth = self._ellipsoid_mm(space.random.normal(0, 20, 3).tolist(), radii_mm.tolist()) + 3 * space.field(70)
        self.hu, self.shares = torch.full_like(self.hu, AIR_HU), torch.zeros_like(self.shares)
        self._fill(soft_step(depth + space.between(0, 10), 4), 0.0)
        self._fill(soft_step(depth, 4), space.between(100, 800))
        inside = soft_step(depth - space.between(4, 12), 4)
        self._fill(inside, space.between(-1020, -850) if space.happens(0.4) else 30.0)
        for hu in (AIR_HU, 40.0, 600.0):
            self._fill(inside * soft_step(space.field(space.between(15, 50)) - space.between(0.8, 2.5), 0.3), hu)

    def _abdomen(self) -> Tensor:
        """Soft tissue under the lungs, a diaphragm's thickness away from them and inside the body wall."""
        lungs = self._lungs
        no_lung_below = 1 - lungs.cummax(dim=0).values
        low = soft_step(-self._up - 20, 30)
        is_tissue = 1 - dilated(((self.hu < -500) & (lungs < 0.05)).float(), 2)
        clear = 1 - dilated(lungs) if self._space.happens(0.7) else (1 - 4 * lungs).clamp(min=0)
        return no_lung_below * low * is_tissue * clear * soft_step(self._ellipsoid_mm((0, -15, 0), (2000, 85, 135)), 8)

    def _add_bowel_gas(self) -> None:
        space = self._space
        pockets = soft_step(space.field(space.between(16, 50)) - space.between(0.2, 1.6), 0.3)
        hu = -750 + 150 * space.field(6) if space.happens(0.25) else space.between(-1020, -900)
        self._fill(self._abdomen() * pockets, hu)

    def _add_stomach_gas(self) -> None:
        space = self._space
        centre_mm = space.random.uniform((-150, -50, -20), (-70, 20, 90))
        depth = self._ellipsoid_mm(centre_mm.tolist(), space.random.uniform(25, 75, 3).tolist()) + 4 * space.field(30)
        above_fluid = soft_step(float(centre_mm[1]) + space.between(-10, 60) - self._back, 4)
        self._fill(self._abdomen() * soft_step(depth, 4) * above_fluid, space.between(-1020, -950))

    def _add_haze(self) -> None:
        """As from a shallow breath or, where it is negative, emphysema."""
        space = self._space
        haze = space.between(-120, 280) * (1 + self._back / 200 + 0.2 * space.field(60))
        self.hu = self.hu + haze * self._lungs * (self.hu / AIR_HU).clamp(0, 1)

    def _consolidation(self) -> Tensor:
        """Mottled, and threaded with bronchi that still hold air."""
        space = self._space
        grain_mm = space.between(14, 28)
        bronchi = soft_step(0.3 - torch.hypot(space.field(grain_mm), space.field(grain_mm)), 0.4)
        return space.between(-110, 50) + space.between(0, 35) * space.field(8) - space.between(0, 500) * bronchi

    def _add_opacities(self) -> None:
        space = self._space
        extent = space.field(space.between(20, 90)) + 0.4 * space.field(12) + space.between(0, 0.02) * self._back
        share = soft_step(extent - space.between(-0.8, 1.6), space.between(0.2, 1.2))
        strength = 1 if space.happens(0.55) else space.between(0.3, 0.9)
        self._solidify(strength * share * self._lungs_with_rim(self._lungs), self._consolidation())

    def _lungs_with_rim(self, lungs: Tensor) -> Tensor:
        return (4 * lungs).clamp(max=1) * (1 - self.shares[_AIRWAY])

    def _add_effusion(self) -> None:
        space = self._space
        sides = self._lungs if space.happens(0.5) else self.shares[int(space.random.integers(2))]
        meniscus_mm = space.between(0.002, 0.008) * (self._left.abs() - 70).square()
        fluid = soft_step(self._back - space.between(30, 75) + meniscus_mm - space.between(0, 0.25) * self._up, 4)
        self._solidify(fluid * self._lungs_with_rim(sides), space.between(0, 20))
        self.shares[:_AIRWAY] *= 1 - fluid * (sides > 0.01)

    def _whiten_a_lung(self) -> None:
        space = self._space
        lung = self._lungs_with_rim(self.shares[int(space.random.integers(2))])
        self._solidify(lung * min(1.0, space.between(0.85, 1.15)), self._consolidation())

    def _remove_a_lung(self) -> None:
        """Even fluid takes its place, and may fill its bronchi.

        The space keeps the lung's label. A rule tells it from a consolidated lung later, by its lack of air.
        """
        assert self._removed is not None
        space, lung = self._space, self.shares[self._removed]
        other = self.shares[1 - self._removed]
        near = dilated(lung, int(space.random.integers(1, 3))) * (1 - dilated(other))
        gone = torch.maximum((4 * lung).clamp(max=1), (2 * near).clamp(max=1) * (self.hu < -150))
        if space.happens(0.5):
            gone = gone * (1 - self.shares[_AIRWAY])
        self._fill(gone, space.between(-60, 50))
        self.shares[_AIRWAY] *= 1 - gone

    def _room_air(self) -> Tensor:
        return soft_step(-self.hu - 700, 400) * (1 - dilated(self.shares.amax(dim=0)) * 4).clamp(min=0)

    def _add_limbs(self) -> None:
        """Arms, breasts and folds of skin, which trap air against the body."""
        space = self._space
        for side in (1, -1):
            centre_mm = (0, space.between(-90, 70), side * space.between(165, 225))
            depth = self._ellipsoid_mm(centre_mm, (space.between(100, 600), *space.random.uniform(30, 60, 2)))
            self._fill(self._room_air() * soft_step(depth + 4 * space.field(60), 4), space.between(-80, 50))

    def _add_foam(self) -> None:
        """Pillows, mattresses and blankets, which are as dense as lung."""
        space = self._space
        centre_mm = space.random.uniform((-150, -170, -100), (250, 200, 100)).tolist()
        depth = self._ellipsoid_mm(centre_mm, space.random.uniform((80, 50, 100), (400, 120, 260)).tolist())
        depth = depth + space.between(0, 10) * space.field(50)
        foam = space.between(-960, -550) + space.between(0, 60) * space.field(space.between(6, 30))
        room = self._room_air()
        self._fill(room * soft_step(depth + 4, 4), space.between(-900, 0))
        self._fill(room * soft_step(depth, 4), foam)

    def _clip_to_a_circle(self) -> None:
        space = self._space
        _, rows, columns = space.axes_mm
        off_centre_mm = torch.hypot(rows - space.random.normal(0, 15), columns - space.random.normal(0, 15))
        inside = soft_step(space.between(85, 190) - off_centre_mm, 4)
        self._fill(1 - inside, AIR_HU)
        self.shares *= inside

    def _change_scanner(self) -> None:
        space = self._space
        if space.happens(0.35):
            self.hu = thickened(self.hu[None], space.between(4.5, 10))[0]
        gain = space.between(0.93, 1.07)
        self.hu = (self.hu - AIR_HU) * gain + AIR_HU + space.between(-30, 30) + space.between(0, 20) * space.noise()
        if space.happens(0.2):
            self.hu = self.hu.clamp(max=space.between(60, 250))
