"""SQL's functions and operators that are NULL if an argument is.

In each module's FUNCTIONS, a key holds all names of one function, with spaces between them.
"""

from tfr_ops.tf_ops.sql_functions import arithmetic, dates, maths, text

FUNCTIONS = {
    name: function
    for module in (arithmetic, dates, maths, text)
    for names, function in module.FUNCTIONS.items()
    for name in names.split()
}
