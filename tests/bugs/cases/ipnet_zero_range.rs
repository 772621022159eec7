use ipnet::Ipv4Net;

#[test]
fn a_network_of_one_address_has_one_host() {
    let network: Ipv4Net = "0.0.0.0/32".parse().unwrap();
    let hosts: Vec<_> = network.hosts().take(3).collect();
    assert_eq!(hosts.len(), 1);
}
