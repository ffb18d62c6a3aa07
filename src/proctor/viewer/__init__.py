"""`proctor view`: a web app on loopback that shows the runs of one folder."""
