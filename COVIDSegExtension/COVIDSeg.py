"""The Slicer module's entry points. The work is in COVIDSegLib."""

from typing import Any

import qt
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from COVIDSegLib import RESOURCES


class COVIDSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "COVIDSeg"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Markups", "Segmentations"]
        parent.contributors = ["The COVIDSeg project"]
        parent.icon = qt.QIcon(str(RESOURCES / "Icons" / "COVIDSeg.png"))
        parent.helpText = (
            "Choose a chest CT and click Segment to outline and measure COVID-19 lesions. "
            "For research use: this is not a medical device."
        )
        parent.acknowledgementText = (
            "The default model was trained on public data and is for non-commercial use (CC BY-NC-SA). "
            "Its card credits the sources."
        )


class COVIDSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        # Slicer imports every module's file as it starts, so the rest waits until this one is opened.
        from COVIDSegLib.panel.panel import Panel

        super().setup()
        self.panel = Panel()
        self.layout.addWidget(self.panel.widget)
        self.layout.addStretch(1)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class COVIDSegTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_finds_the_lesions_of_a_synthetic_chest()

    def test_finds_the_lesions_of_a_synthetic_chest(self) -> None:
        from COVIDSegLib.panel.requirements import ensure_requirements
        from COVIDSegLib.scene.self_test import segment_phantom

        ensure_requirements()
        scores = segment_phantom()
        self.assertGreater(scores["lesion_dice"], 0.7)
        self.assertGreater(scores["left_lung_dice"], 0.9)
        self.assertGreater(scores["right_lung_dice"], 0.9)
        self.assertAlmostEqual(scores["reported_cm3"], scores["counted_cm3"], places=3)
        self.delayDisplay("Test passed")
