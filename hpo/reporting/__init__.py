"""What a study shows: its status, exports, dashboard and HTML reports."""
