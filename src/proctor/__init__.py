"""Evaluate agents: does it work, what does it cost, did this change break it?"""
