# A broker for AMQP 1.0 on the loopback interface: ActiveMQ if it has the module for that,
# and else RabbitMQ.  It has the queue "q" and the user "tester".
package HaulBroker;

use strict;
use warnings FATAL => 'all';

use HaulServer qw(start_server kill_server);
use IO::Socket::INET;
use JSON::PP;
use PostgreSQL::Test::Utils;

my $rabbitmq = '/usr/lib/rabbitmq/bin/rabbitmq-server';
my $activemq = $ENV{ACTIVEMQ_HOME} // '/usr/share/activemq';

# Returns nothing if neither is installed.
sub find
{
	my ($class) = @_;
	my @modules = glob "$activemq/lib/{,optional/}activemq-amqp*.jar";
	my $self = { is_activemq => @modules > 0, home => PostgreSQL::Test::Utils::tempdir() };

	return if !@modules && !-x $rabbitmq;
	$self->{$_} = PostgreSQL::Test::Cluster::get_free_port() for qw(port tls_port own_port mapper_port);
	$self->{queue} = @modules ? 'queue://q' : '/amq/queue/q';
	return bless $self, $class;
}

sub configure_activemq
{
	my ($self) = @_;
	my $home = $self->{home};

	system_or_bail(qw(openssl pkcs12 -export -passout pass:secret),
		'-in', "$home/broker.crt", '-inkey', "$home/broker.key", '-out', "$home/broker.p12");
	append_to_file("$home/activemq.xml", <<"END");
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" dataDirectory="$home/data" useJmx="false">
    <persistenceAdapter><kahaDB directory="$home/data" journalDiskSyncStrategy="never" concurrentStoreAndDispatchQueues="false"/></persistenceAdapter>
    <plugins><simpleAuthenticationPlugin><users>
      <authenticationUser username="tester" password="secret" groups="users"/>
    </users></simpleAuthenticationPlugin></plugins>
    <sslContext><sslContext keyStore="file:$home/broker.p12" keyStorePassword="secret" keyStoreType="pkcs12"/></sslContext>
    <transportConnectors>
      <transportConnector uri="stomp://127.0.0.1:$self->{own_port}"/>
      <transportConnector uri="amqp://127.0.0.1:$self->{port}"/>
      <transportConnector uri="amqp+ssl://127.0.0.1:$self->{tls_port}"/>
    </transportConnectors>
  </broker>
</beans>
END
	return (
		'java', '-XX:TieredStopAtLevel=1', "-Dactivemq.home=$activemq", "-Dactivemq.base=$home",
		'-jar', "$activemq/bin/activemq.jar", 'start', "xbean:file:$home/activemq.xml?validate=false");
}

sub configure_rabbitmq
{
	my ($self) = @_;
	my $home = $self->{home};

	append_to_file("$home/plugins", '[rabbitmq_amqp1_0].');
	append_to_file(
		"$home/definitions.json",
		encode_json(
			{
				vhosts => [ { name => '/' } ],
				users => [ { name => 'tester', password => 'secret', tags => '' } ],
				permissions => [ { user => 'tester', vhost => '/', map { $_ => '.*' } qw(configure read write) } ],
				queues => [ { name => 'q', vhost => '/', durable => JSON::PP::true, auto_delete => JSON::PP::false, arguments => {} } ]
			}));
	append_to_file("$home/rabbitmq.conf", <<"END");
listeners.tcp.1 = 127.0.0.1:$self->{port}
listeners.ssl.1 = 127.0.0.1:$self->{tls_port}
ssl_options.certfile = $home/broker.crt
ssl_options.keyfile = $home/broker.key
load_definitions = $home/definitions.json
END

	my @erlang = ('env', "HOME=$home", "ERL_EPMD_PORT=$self->{mapper_port}", 'ERL_EPMD_ADDRESS=127.0.0.1');
	my %environment = (
		NODENAME => 'pg_haul@localhost',
		DIST_PORT => $self->{own_port},
		SERVER_ADDITIONAL_ERL_ARGS => '-kernel inet_dist_use_interface {127,0,0,1} +sbwt none',
		CONF_ENV_FILE => "$home/none",
		CONFIG_FILE => "$home/rabbitmq.conf",
		ENABLED_PLUGINS_FILE => "$home/plugins",
		MNESIA_BASE => "$home/data",
		LOG_BASE => $home);

	start_server($self->{mapper_port}, @erlang, 'epmd');
	return (@erlang, (map { "RABBITMQ_$_=$environment{$_}" } keys %environment), $rabbitmq);
}

# It needs broker.crt and broker.key in its home.  If it is running, it is killed first.
sub start
{
	my ($self) = @_;

	kill_server($self->{pid}) if $self->{pid};
	$self->{command} //= [ $self->{is_activemq} ? $self->configure_activemq : $self->configure_rabbitmq ];
	$self->{pid} = start_server($self->{tls_port}, @{ $self->{command} });
	return;
}

# ActiveMQ makes a JMS message of a STOMP frame: one of bytes if that has a length, and else one of text.
sub send_jms
{
	my ($self, $kind, $body) = @_;
	my $socket = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $self->{own_port}) or die "connect: $!";
	my $length = $kind eq 'bytes' ? 'content-length:' . length($body) . "\n" : '';

	local $/ = "\0";
	print {$socket} "CONNECT\nlogin:tester\npasscode:secret\n\n\0";
	readline $socket;
	print {$socket} "SEND\ndestination:/queue/q\npersistent:true\nreceipt:1\n$length\n$body\0";
	readline($socket) =~ /RECEIPT/ or die 'could not send';
	return;
}

1;
