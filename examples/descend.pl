# Minimises (x² + 25y²) / 2. It is run by command.toml, and goes on from its checkpoint.
use strict;
use warnings;

$| = 1;    # print each line at once

my %option = @ARGV;
my ( $rate, $momentum ) = ( $option{"--rate"}, $option{"--momentum"} // 0 );
my $ahead = $option{"--optimizer"} eq "nesterov" ? $momentum : 0;
my ( $x, $y, $dx, $dy ) = ( 1, 1, 0, 0 );

if ( $ENV{HPO_STEP} ) {
    open my $file, "<", "$ENV{HPO_CHECKPOINT}/$ENV{HPO_STEP}" or die $!;
    ( $x, $y, $dx, $dy ) = split " ", <$file>;
}
for my $step ( $ENV{HPO_STEP} + 1 .. 30 ) {
    $dx = $momentum * $dx - $rate * ( $x + $ahead * $dx );
    $dy = $momentum * $dy - $rate * 25 * ( $y + $ahead * $dy );
    ( $x, $y ) = ( $x + $dx, $y + $dy );

    # Save under the step's number, and only then report it.
    open my $file, ">", "$ENV{HPO_CHECKPOINT}/$step" or die $!;
    print $file "$x $y $dx $dy";
    close $file;
    printf qq(hpo: {"step": %d, "value": %g}\n), $step, ( $x**2 + 25 * $y**2 ) / 2;
}
