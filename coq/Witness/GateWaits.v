(** Which signals each wait of a log has waited for, and the test that no wait ended too soon. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.History Witness.Replay Kernel.Asynchrony Kernel.Gates.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

(** The same function, worked out once for each of these entries. *)
Definition remember {T} (f : entry -> T) (entries : list entry) : entry -> T :=
  let known := fold_right (fun x t => bind t [Zpos (time x)] (Some (f x))) (constant None) entries in
  fun x => match lookup known [Zpos (time x)] with Some value => value | None => f x end.

Lemma remember_eq {T} L log (f : entry -> T) entries x :
  valid L log -> incl entries log -> In x log -> remember f entries x = f x.
Proof.
  intros ok within listed. unfold remember. induction entries as [| y rest IH]; cbn [fold_right];
    [now rewrite lookup_constant |].
  apply incl_cons_inv in within as []. rewrite lookup_bind.
  destruct (same_key_spec [Zpos (time y)] [Zpos (time x)]) as [[= same] |]; [| auto]. f_equal.
  now apply (time_identifies L log).
Qed.

(** [trace_in] takes time that grows with the square of a thread's events, and a copy has thousands. *)
Fixpoint trace_before (log : list entry) (t : thread) (later : list action) : list action :=
  match log with
  | [] => later
  | x :: past => trace_before past t (if same_thread (who x) t then act x :: later else later)
  end.

Definition ordinal_in (log : list entry) (such : operation -> bool) (e : event) : Z :=
  Z.of_nat (length (filter (fun a => match a with Operated _ op _ => such op | _ => false end)
    (firstn (index_of e) (trace_before log (thread_of e) [])))).

Lemma ordinal_in_eq L log such e : ordinal_in log such e = ordinal (execution_of L log) such e.
Proof.
  assert (forall t later, trace_before log t later = trace_in log t ++ later) as same.
  { intros t. induction log as [| x past IH]; intros later; cbn [trace_before trace_in]; [easy |].
    rewrite IH. destruct (same_thread _ _); now rewrite <- ?app_assoc. }
  unfold ordinal_in. now rewrite same, app_nil_r.
Qed.

(** What is asked again and again about the operations of a log. *)
Record survey := Survey {
  operations : list entry;
  found : entry -> gate_state;
  own_rounds : entry -> list Z; (* of the latest arrival before a wait, if there is one *)
  half_number : entry -> Z      (* at the cluster's barrier *)
}.

Definition survey_of (log : list entry) : survey :=
  let ops := filter (does (fun _ => true)) log in
  let found := found_in log in
  let own_rounds (w : entry) :=
    match op_of w, gate_in w with
    | Some (Await _ _ false), Some g =>
        let own := filter (fun y => in_thread_order y w && arrives_at g y) ops in
        map (fun y => round (found y)) (filter (fun y => forallb (fun z => index z <=? index y)%nat own) own)
    | _, _ => []
    end in
  let half_number (x : entry) :=
    match op_of x with
    | Some (ClusterArrive _) => ordinal_in log is_cluster_arrival (event_of x)
    | Some ClusterWait => ordinal_in log is_cluster_wait (event_of x)
    | _ => 0
    end in
  Survey ops found (remember own_rounds ops) (remember half_number ops).

Section Tests.
  Variables (size : Z) (L : launch) (log : list entry) (S : survey).

  Definition passing (signal w : entry) : bool :=
    match op_of signal, op_of w with
    | Some (Signal _ _ _ _), Some (Await _ _ by_parity) =>
        match gate_in w with Some g => is_at g signal | None => false end &&
        (round (found S signal) <? round (found S w)) &&
          (by_parity || any (Z.eqb (round (found S signal))) (own_rounds S w))
    | Some (ClusterArrive _), Some ClusterWait =>
        (block (who signal) / size =? block (who w) / size) && (half_number S signal =? half_number S w)
    | _, _ => false
    end.

  Definition threads_of (first count : Z) : list thread :=
    filter (is_launched L) (flat_map (fun b => map (Thread 0 b) (range 0 (volume (block_dim L)))) (range first count)).

  Definition is_gathered (cluster n : Z) : bool :=
    let ends := filter (fun y => is_return (act y) || does is_cluster_arrival y && (half_number S y =? n)) log in
    forallb (fun u => any (fun y : entry => same_thread (who y) u) ends) (threads_of (cluster * size) size).

  Definition may_wait (kind : gate_kind) (s : gate_state) : bool := match kind with Named => true | _ => is_open s end.

  Definition is_over (w : entry) : bool :=
    match op_of w with
    | Some (Await kind _ by_parity) =>
        let s := found S w in
        negb (may_wait kind s) ||
        if by_parity then negb (phase s mod 2 =? operand_of w 2) else forallb (fun own => own <? round s)
          (own_rounds S w)
    | _ => true
    end.

  Definition pair_eq_dec (a b : Z * Z) : {a = b} + {a <> b}.
  Proof. decide equality; apply Z.eq_dec. Defined.

  Definition waits_end : bool :=
    let waits := filter (does is_cluster_wait) (operations S) in
    let arrivals := filter (does is_cluster_arrival) (operations S) in
    (0 <? size) && forallb is_over (operations S) &&
    forallb (fun w => forallb (fun a => (time a <? time w)%positive || negb (passing a w)) arrivals) waits &&
    forallb (fun both => is_gathered (fst both) (snd both))
      (nodup pair_eq_dec (map (fun w : entry => (block (who w) / size, half_number S w)) waits)).
End Tests.

Lemma in_threads_of L first count u : In u (threads_of L first count) <->
  launched L u /\ first <= block u < first + count.
Proof.
  unfold threads_of. rewrite filter_In, in_flat_map. split.
  - intros [(b & ?%in_range & (r & <- & _)%in_map_iff) ?%is_launched_sound]. auto.
  - destruct u as [device b r]. unfold launched, is_launched. cbn [gpu block rank]. intros [(-> & ? & ?) ?]. split.
    + exists b. split; [now apply in_range | apply in_map, in_range; lia].
    + rewrite !andb_true_iff, Z.eqb_eq, !Z.leb_le, !Z.ltb_lt. lia.
Qed.

Lemma in_cluster_threads L size t u : 0 < size ->
  In u (threads_of L (block t / size * size) size) <-> launched L u /\ in_one_cluster size (block u) (block t).
Proof.
  intros positive. rewrite in_threads_of. unfold in_one_cluster. apply and_iff_compat_l. split.
  - intros within. symmetry. apply Z.div_unique_pos with (block u - block t / size * size); lia.
  - intros <-. pose proof (Z.div_mod (block u) size). pose proof (Z.mod_pos_bound (block u) size). lia.
Qed.

Section Waits.
  Variables (size : Z) (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Local Notation X := (execution_of L log).
  Local Notation E := (entry_at log).
  Local Notation H := (history_of log).
  Local Notation S := (survey_of log).

  Lemma in_operations e op : operation_at X e = Some op -> In (E e) (operations S).
  Proof.
    intros done. apply filter_In. split; [eauto using operation_listed |]. unfold does.
    now rewrite <- (operation_at_eq L), done.
  Qed.

  Lemma returned_iff u : In Returned (trace X u) <-> exists y :
    entry, In y log /\ who y = u /\ is_return (act y) = true.
  Proof.
    split.
    - intros [i [listed returned]%(action_has_entry L log log_valid (Event u i))]%In_nth_error.
      exists (E (Event u i)). now rewrite who_entry_at, returned.
    - intros (y & listed%(action_listed L)%nth_error_In & <- & returned); [| easy]. now destruct (act y).
  Qed.

  Lemma own_round_found w kind q g own before : operation_at X w = Some (Await kind q false) -> gate_at X w = Some g ->
    latest_arrival X g w own -> finds X H own g before -> In (round before) (own_rounds S (E w)).
  Proof.
    intros waiting gated [[arrival order] latest] [_ ->]%finds_iff; [| easy]. cbn [own_rounds survey_of].
    rewrite (remember_eq L log), <- (operation_at_eq L), <- (gate_at_eq L), waiting, gated
      by eauto using operation_listed, incl_filter.
    apply (in_map (fun y => round (found_in log y))). rewrite 2 filter_In, andb_true_iff, forallb_forall.
    apply in_thread_order_iff in order as (_ & in_w & order); [| easy].
    repeat split; [| easy | now apply (arrives_at_iff L) |].
    - destruct arrival as (_ & ? & ? & ? & ?). eapply in_operations; eassumption.
    - intros z [[listed _]%filter_In [sooner arriving]%andb_prop]%filter_In.
      pose proof (entry_at_listed L log log_valid z listed) as is_z. rewrite <- is_z in sooner, arriving, listed.
      apply Nat.leb_le. unfold index. rewrite entry_at_event. apply latest.
      split; [now apply arrives_at_iff | now apply in_thread_order_iff].
  Qed.

  Lemma half_number_eq e op : operation_at X e = Some op -> half_number S (E e) =
    match op with ClusterArrive _ => ordinal X is_cluster_arrival e | ClusterWait => ordinal X is_cluster_wait e | _ =>
      0 end.
  Proof.
    intros done. cbn [half_number survey_of].
    now rewrite (remember_eq L log), <- (operation_at_eq L), done, entry_at_event, !(ordinal_in_eq L)
      by eauto using operation_listed, incl_filter.
  Qed.

  Lemma passes_found signal w : passes size X H signal w ->
    passing size S (E signal) (E w) = true /\ In (E signal) (operations S) /\ In (E w) (operations S).
  Proof.
    unfold passing. rewrite <- !(operation_at_eq L) by easy.
    intros [(g & kind & q & q' & after & leaving & by_parity & sent & seen & signals & waits & by_s & by_w & less &
      token)
           | (waits & [[q signals] same] & near)]; (split; [| eauto using in_operations]); rewrite signals, waits.
    - apply finds_iff in by_s as [at_s ->], by_w as [at_w ->]; try easy.
      rewrite <- (gate_at_eq L), at_w, !andb_true_iff, is_at_iff, <- (gate_at_eq L), Z.ltb_lt by easy.
      repeat split; try assumption. destruct by_parity; [easy |].
      destruct token as (own & before & ? & ? & same); [easy |].
      apply any_intro with (round before); [eauto using own_round_found | now apply Z.eqb_eq].
    - rewrite (half_number_eq _ _ signals), (half_number_eq _ _ waits), !who_entry_at, same, near.
      now rewrite !Z.eqb_refl.
  Qed.

  Lemma is_gathered_iff t n : 0 < size -> is_gathered size L log S (block t / size) n = true <->
    cluster_gathered size X t n.
  Proof.
    intros positive. unfold is_gathered, cluster_gathered. rewrite forallb_forall. split.
    - intros all u running near.
      destruct (proj1 (any_iff _ _) (all u (proj2 (in_cluster_threads L size t u positive) (conj running near))))
        as (y & [listed [returned | [arriving number]%andb_prop]%orb_prop]%filter_In & <-%same_thread_iff).
      + right. apply returned_iff. eauto.
      + left. exists (event_of y). split; [easy |]. unfold does in arriving. apply Z.eqb_eq in number.
        rewrite <- (entry_at_listed L log log_valid y listed) in arriving, number.
        rewrite <- (operation_at_eq L) in arriving by easy.
        destruct (operation_at X _) as [[] |] eqn:done; try discriminate.
        rewrite (half_number_eq _ _ done) in number. split; eauto.
    - intros all u [running near]%in_cluster_threads; [| easy]. apply any_iff.
      destruct (all u running near) as [(e & <- & [q done] & <-) | (y & listed & <- & returned)%returned_iff].
      + exists (E e). rewrite filter_In, same_thread_iff, who_entry_at, (half_number_eq _ _ done), Z.eqb_refl.
        unfold does.
        rewrite <- (operation_at_eq L), done by easy. eauto using operation_listed, orb_true_r.
      + exists y. now rewrite filter_In, same_thread_iff, returned.
  Qed.

  Hypothesis ended : waits_end size L log S = true.

  Lemma size_positive : 0 < size.
  Proof. unfold waits_end in ended. rewrite !andb_true_iff in ended. now apply Z.ltb_lt. Qed.

  Lemma among_those such e op : operation_at X e = Some op -> such op = true ->
    In (E e) (filter (does such) (operations S)).
  Proof.
    intros done ?. apply filter_In. split; [eauto using in_operations |]. unfold does.
    now rewrite <- (operation_at_eq L), done.
  Qed.

  Lemma passes_earlier signal w : passes size X H signal w -> earlier log signal w.
  Proof.
    intros passed. pose proof (passes_found _ _ passed) as [tested _].
    destruct passed as [(g & ? & ? & ? & ? & ? & ? & sent & seen & _ & _ & ? & ? & ? & _) |
      (waits & [[q signals] _] & _)];
      [eapply smaller_round_earlier; eassumption |].
    pose proof ended as [[_ forward]%andb_prop _]%andb_prop. rewrite forallb_forall in forward.
    specialize (forward _ (among_those is_cluster_wait _ _ waits eq_refl)). rewrite forallb_forall in forward.
    specialize (forward _ (among_those is_cluster_arrival _ _ signals eq_refl)).
    rewrite tested, orb_false_r in forward. now apply Pos.ltb_lt.
  Qed.

  Theorem log_waits_are_over : waits_are_over size X H.
  Proof.
    pose proof ended as [[[_ gates]%andb_prop _]%andb_prop clusters]%andb_prop.
    rewrite forallb_forall in gates, clusters. split.
    - now apply (events_distinct L).
    - intros e listed. now apply (in_history L log log_valid log).
    - intros e gated. right. now apply (gated_in_history L).
    - intros w kind q by_parity g s waits [gated ->]%finds_iff usable; [| easy].
      specialize (gates _ (in_operations _ _ waits)). unfold is_over in gates.
      rewrite <- (operation_at_eq L), waits, <- (operand_eq L) in gates by easy.
      replace (may_wait _ _) with true in gates by now destruct kind. cbn [negb orb] in gates.
      destruct by_parity; cbn [lets_through].
      + now apply Z.eqb_neq, negb_true_iff.
      + intros own before ? ?. rewrite forallb_forall in gates. apply Z.ltb_lt, gates. eauto using own_round_found.
    - intros w waits. apply is_gathered_iff; [exact size_positive |]. apply (clusters (_, _)), nodup_In, in_map_iff.
      exists (E w). rewrite who_entry_at, (half_number_eq _ _ waits). eauto using among_those.
  Qed.
End Waits.
