"""The card as an Excel workbook with live formulas."""
