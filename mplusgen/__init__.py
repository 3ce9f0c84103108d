"""mplusgen"""
