"""The panel: Qt, and no logic. In PythonQt a Qt property is an attribute, not a method."""
