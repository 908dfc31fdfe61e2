"""The old name of the options of ``predict``, until the plugin has moved."""

from vicinal.commands.options import PredictOptions

Job = PredictOptions
