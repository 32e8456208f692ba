"""The tools with which every lesson's checks call a student's function and judge its results."""
