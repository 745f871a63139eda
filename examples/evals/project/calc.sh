# shellcheck shell=sh
# Every function has the wrong operator, and each task is to mend one.
total() { echo $(($1 - $2)); }
change() { echo $(($1 + $2)); }
subtotal() { echo $(($1 + $2)); }
share() { echo $(($1 * $2)); }
leftover() { echo $(($1 / $2)); }
balance() { echo $(($1 * $2)); }
area() { echo $(($1 - $2)); }
boxes() { echo $(($1 % $2)); }
weight() { echo $(($1 * $2)); }
profit() { echo $(($1 / $2)); }
wages() { echo $(($1 / $2)); }
average() { echo $(($1 - $2)); }
weekday() { echo $(($1 - $2)); }
stock() { echo $(($1 % $2)); }
shortfall() { echo $(($1 % $2)); }
pallets() { echo $(($1 + $2)); }
