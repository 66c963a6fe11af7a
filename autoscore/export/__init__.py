"""The card elsewhere: on paper, in a calculator, a workbook or code."""
