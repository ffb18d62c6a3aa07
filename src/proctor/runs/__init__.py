"""The one run lifecycle, and the kinds of run that use it: new, resumed, rescored, and a calibration."""
